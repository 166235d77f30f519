//! A weight matrix that is in memory once. candle rearranges one for this CPU at its first use, and would keep both.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use candle_core::quantized::gguf_file::Content;
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor, QuantizedType};
use candle_core::{CpuStorage, Module, Tensor};
use half::f16;

pub struct Matrix {
    product: QMatMul,
    blocks: FileBlocks,
}

impl Matrix {
    pub fn new(content: &Content, file: &Arc<File>, name: &str) -> Result<Self> {
        let tensor = content.tensor_infos.get(name).with_context(|| format!("it lacks the tensor {name}"))?;
        let dtype = tensor.ggml_dtype;
        let size = tensor.shape.elem_count() / dtype.block_size() * dtype.type_size();
        let offset = content.tensor_data_offset.saturating_add(tensor.offset);
        ensure!(offset.saturating_add(size as u64) <= file.metadata()?.len(), "the file is cut short");
        let blocks = FileBlocks(Arc::new(TensorSource {
            file: file.clone(),
            offset,
            size,
            dtype,
            loaded: Mutex::default(),
            is_used_as_stored: AtomicBool::new(false),
        }));
        let tensor = QTensor::new(QStorage::Cpu(Box::new(blocks.clone())), &tensor.shape)?;
        let matrix = Self { product: QMatMul::from_qtensor(tensor)?, blocks };
        matrix.blocks.release_if_unused();
        Ok(matrix)
    }

    /// `input` has a row for each token.
    pub fn times(&self, input: &Tensor) -> Result<Tensor> {
        let rows = input.dim(0)?;
        // Here candle multiplies a single row by the stored blocks, and more rows by the rearranged ones.
        let needs_second_row = cfg!(target_arch = "x86_64") && rows == 1 && self.blocks.dtype() == GgmlDType::Q6K;
        let input = if needs_second_row { input.repeat((2, 1))? } else { input.clone() };
        let output = self.product.forward(&input)?;
        self.blocks.release_if_unused();
        Ok(output.narrow(0, 0, rows)?)
    }
}

struct TensorSource {
    file: Arc<File>,
    offset: u64,
    size: usize,
    dtype: GgmlDType,
    loaded: Mutex<Option<Arc<dyn QuantizedType>>>,
    is_used_as_stored: AtomicBool,
}

/// A tensor's blocks, read from the file whenever candle asks for them and they are not in memory.
#[derive(Clone)]
struct FileBlocks(Arc<TensorSource>);

impl FileBlocks {
    /// candle's trait has no room for an error here, so the worker catches a panic.
    fn load(&self) -> Arc<dyn QuantizedType> {
        let source = &self.0;
        let read = || {
            let mut bytes = vec![0; source.size];
            source.file.read_exact_at(&mut bytes, source.offset).expect("the model's file can still be read");
            source.dtype.from_data(Cow::Borrowed(&bytes)).into()
        };
        source.loaded.lock().expect("no read has failed").get_or_insert_with(read).clone()
    }

    fn load_for_good(&self) -> Arc<dyn QuantizedType> {
        self.0.is_used_as_stored.store(true, Ordering::Relaxed);
        self.load()
    }

    /// Only between operations, since candle holds a pointer to the blocks while it rearranges them.
    fn release_if_unused(&self) {
        if !self.0.is_used_as_stored.load(Ordering::Relaxed) {
            self.0.loaded.lock().expect("no read has failed").take();
        }
    }
}

impl QuantizedType for FileBlocks {
    fn dtype(&self) -> GgmlDType {
        self.0.dtype
    }

    fn block_size(&self) -> usize {
        self.0.dtype.block_size()
    }

    fn size(&self) -> usize {
        self.0.size
    }

    fn storage_size_in_bytes(&self) -> usize {
        self.0.size
    }

    fn as_ptr(&self) -> *const u8 {
        self.load().as_ptr()
    }

    fn dequantize(&self, count: usize) -> candle_core::Result<CpuStorage> {
        self.load().dequantize(count)
    }

    fn matmul_t(&self, sizes: (usize, usize, usize), input: &[f32], output: &mut [f32]) -> candle_core::Result<()> {
        self.load_for_good().matmul_t(sizes, input, output)
    }

    fn matmul_t_f16(&self, sizes: (usize, usize, usize), input: &[f16], output: &mut [f16]) -> candle_core::Result<()> {
        self.load_for_good().matmul_t_f16(sizes, input, output)
    }

    fn embedding(&self, ids: &[u32], rows: usize, width: usize) -> candle_core::Result<CpuStorage> {
        self.load_for_good().embedding(ids, rows, width)
    }

    fn from_float(&mut self, _: &[f32]) {
        unreachable!("a model's weights are only read");
    }

    fn from_float_imatrix(&mut self, _: &[f32], _: &[f32], _: usize) {
        unreachable!("a model's weights are only read");
    }
}
