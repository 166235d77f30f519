//! The llama architecture. candle's own keeps each matrix twice, and the embeddings as floats besides.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::quantized::QMatMul;
use candle_core::quantized::gguf_file::Content;
use candle_core::{Device, Module, Tensor};
use candle_nn::RmsNorm;
use candle_nn::ops::softmax_last_dim;
use candle_nn::rotary_emb::rope_i;

use super::matrix::Matrix;

/// What llama.cpp assumes for a file that names none.
const USUAL_ROTATION_BASE: f32 = 10_000.0;

pub struct Llama {
    embeddings: QMatMul,
    layers: Vec<Layer>,
    last_norm: RmsNorm,
    output: QMatMul,
    heads: usize,
    /// Several heads may share their keys and values.
    key_heads: usize,
    head_size: usize,
    /// The angle that a position adds to each pair of a head's numbers.
    frequencies: Vec<f32>,
}

struct Layer {
    attention_norm: RmsNorm,
    query: Matrix,
    key: Matrix,
    value: Matrix,
    attention_output: Matrix,
    feed_norm: RmsNorm,
    gate: Matrix,
    up: Matrix,
    down: Matrix,
}

/// Each layer's keys and values for the tokens read so far. Clones share them.
#[derive(Clone, Default)]
pub struct KvCache {
    layers: Vec<Option<[Tensor; 2]>>,
    pub tokens: usize,
}

impl KvCache {
    /// Its first `tokens`, without a copy. `None` if a failed read has left it incomplete.
    pub fn start(&self, tokens: usize) -> Option<Self> {
        let start_of = |layer: &Option<[Tensor; 2]>| {
            let [keys, values] = layer.as_ref()?;
            Some(Some([keys.narrow(2, 0, tokens).ok()?, values.narrow(2, 0, tokens).ok()?]))
        };
        Some(Self { layers: self.layers.iter().map(start_of).collect::<Option<_>>()?, tokens })
    }
}

/// What the layers need to know of where the new tokens stand.
struct Positions {
    cosines: Tensor,
    sines: Tensor,
    /// Added to the scores, it hides each token's successors from it.
    mask: Tensor,
}

impl Llama {
    pub fn new(content: &Content, file: &Arc<File>) -> Result<Self> {
        let setting =
            |key: &str| content.metadata.get(&format!("llama.{key}")).with_context(|| format!("it lacks {key}"));
        let size = |key: &str| anyhow::Ok(setting(key)?.to_u32()? as usize);
        let tensor = |name: &str| content.tensor(&mut &**file, &format!("{name}.weight"), &Device::Cpu);
        let epsilon = setting("attention.layer_norm_rms_epsilon")?.to_f32()?.into();
        let norm = |name: &str| anyhow::Ok(RmsNorm::new(tensor(name)?.dequantize(&Device::Cpu)?, epsilon));
        let layer = |index: usize| {
            let matrix = |name: &str| Matrix::new(content, file, &format!("blk.{index}.{name}.weight"));
            Ok(Layer {
                attention_norm: norm(&format!("blk.{index}.attn_norm"))?,
                query: matrix("attn_q")?,
                key: matrix("attn_k")?,
                value: matrix("attn_v")?,
                attention_output: matrix("attn_output")?,
                feed_norm: norm(&format!("blk.{index}.ffn_norm"))?,
                gate: matrix("ffn_gate")?,
                up: matrix("ffn_up")?,
                down: matrix("ffn_down")?,
            })
        };
        let (heads, key_heads) = (size("attention.head_count")?, size("attention.head_count_kv")?);
        ensure!(heads > 0 && heads.is_multiple_of(key_heads), "its counts of heads make no sense");
        let head_size = size("embedding_length")? / heads;
        let base = setting("rope.freq_base").map_or(Ok(USUAL_ROTATION_BASE), |base| base.to_f32())?;
        let embeddings = QMatMul::from_qtensor(tensor("token_embd")?)?;
        let has_own_output = content.tensor_infos.contains_key("output.weight");
        Ok(Self {
            layers: (0..size("block_count")?).map(layer).collect::<Result<_>>()?,
            last_norm: norm("output_norm")?,
            output: if has_own_output { QMatMul::from_qtensor(tensor("output")?)? } else { embeddings.clone() },
            embeddings,
            heads,
            key_heads,
            head_size,
            frequencies: (0..head_size).step_by(2).map(|place| base.powf(-(place as f32) / head_size as f32)).collect(),
        })
    }

    pub fn cache_bytes_per_token(&self) -> usize {
        2 * size_of::<f32>() * self.layers.len() * self.key_heads * self.head_size
    }

    /// Reads `tokens` after those in `cache`, and returns the logits of the next one.
    pub fn read(&self, tokens: &[u32], cache: &mut KvCache) -> Result<Tensor> {
        let positions = self.positions(cache.tokens, tokens.len())?;
        let mut state = self.embeddings.embedding(&Tensor::new(tokens, &Device::Cpu)?)?;
        cache.layers.resize(self.layers.len(), None);
        for (layer, past) in self.layers.iter().zip(&mut cache.layers) {
            let attended = self.attend(layer, &layer.attention_norm.forward(&state)?, &positions, past)?;
            state = (state + attended)?;
            let input = layer.feed_norm.forward(&state)?;
            let gated = (layer.gate.times(&input)?.silu()? * layer.up.times(&input)?)?;
            state = (state + layer.down.times(&gated)?)?;
        }
        cache.tokens += tokens.len();
        let last = self.last_norm.forward(&state.narrow(0, tokens.len() - 1, 1)?)?;
        Ok(self.output.forward(&last)?.squeeze(0)?)
    }

    fn positions(&self, first: usize, count: usize) -> Result<Positions> {
        let end = first + count;
        let angles = (first..end).flat_map(|position| self.frequencies.iter().map(move |step| position as f32 * step));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((count, ()))?;
        let hidden_from = |own: usize| (0..end).map(move |other| if other > own { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_iter((first..end).flat_map(hidden_from), &Device::Cpu)?.reshape((count, end))?;
        Ok(Positions {
            cosines: angles.cos()?,
            sines: angles.sin()?,
            mask: mask.repeat((self.heads / self.key_heads, 1))?,
        })
    }

    fn attend(
        &self,
        layer: &Layer,
        input: &Tensor,
        positions: &Positions,
        past: &mut Option<[Tensor; 2]>,
    ) -> Result<Tensor> {
        let count = input.dim(0)?;
        let by_head = |matrix: &Matrix| {
            anyhow::Ok(matrix.times(input)?.reshape((1, count, (), self.head_size))?.transpose(1, 2)?.contiguous()?)
        };
        let rotated = |matrix: &Matrix| anyhow::Ok(rope_i(&by_head(matrix)?, &positions.cosines, &positions.sines)?);
        let mut keys = rotated(&layer.key)?;
        let mut values = by_head(&layer.value)?;
        if let Some([past_keys, past_values]) = past.take() {
            keys = Tensor::cat(&[past_keys, keys], 2)?;
            values = Tensor::cat(&[past_values, values], 2)?;
        }
        // The queries of heads that share keys are taken as more rows of one head.
        let queries = rotated(&layer.query)?.reshape((1, self.key_heads, (), self.head_size))?;
        let scores = (queries.matmul(&keys.t()?)? / (self.head_size as f64).sqrt())?;
        let attended = softmax_last_dim(&scores.broadcast_add(&positions.mask)?)?.matmul(&values)?;
        *past = Some([keys, values]);
        let by_token = attended.reshape((self.heads, count, self.head_size))?.transpose(0, 1)?;
        layer.attention_output.times(&by_token.reshape((count, ()))?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Seek;

    use candle_core::quantized::gguf_file::{self, Value};
    use candle_core::quantized::{GgmlDType, QTensor};
    use candle_transformers::models::quantized_llama::ModelWeights;

    use super::*;

    const WIDTH: usize = 256;

    /// Two layers of seeded noise, whose four heads share two sets of keys.
    fn model_file(precision: GgmlDType) -> File {
        let mut random = fastrand::Rng::with_seed(1);
        let mut tensors = Vec::new();
        let mut add = |name: String, shape: &[usize]| {
            let (precision, mean) = if shape.len() == 1 { (GgmlDType::F32, 1.0) } else { (precision, 0.0) };
            let numbers = (0..shape.iter().product()).map(|_: usize| mean + (random.f32() - 0.5) / 4.0);
            let tensor = Tensor::from_iter(numbers, &Device::Cpu).unwrap().reshape(shape).unwrap();
            tensors.push((name + ".weight", QTensor::quantize(&tensor, precision).unwrap()));
        };
        add("token_embd".into(), &[32, WIDTH]);
        add("output_norm".into(), &[WIDTH]);
        let shapes: [(&[&str], &[usize]); 3] = [
            (&["attn_norm", "ffn_norm"], &[WIDTH]),
            (&["attn_k", "attn_v"], &[WIDTH / 2, WIDTH]),
            (&["attn_q", "attn_output", "ffn_gate", "ffn_up", "ffn_down"], &[WIDTH, WIDTH]),
        ];
        for layer in 0..2 {
            for (names, shape) in shapes {
                names.iter().for_each(|name| add(format!("blk.{layer}.{name}"), shape));
            }
        }
        let settings = [
            ("llama.block_count", &Value::U32(2)),
            ("llama.embedding_length", &Value::U32(WIDTH as u32)),
            ("llama.attention.head_count", &Value::U32(4)),
            ("llama.attention.head_count_kv", &Value::U32(2)),
            ("llama.attention.layer_norm_rms_epsilon", &Value::F32(1e-5)),
            ("llama.rope.dimension_count", &Value::U32(WIDTH as u32 / 4)),
            ("llama.rope.freq_base", &Value::F32(500.0)),
        ];
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let mut file = tempfile::tempfile().unwrap();
        gguf_file::write(&mut file, &settings, &tensors).unwrap();
        file.rewind().unwrap();
        file
    }

    #[test]
    fn the_logits_are_those_of_candles_own_llama() {
        // Quantised products round their input, which magnifies the least difference in it.
        let cases = [(GgmlDType::F32, 0.001), (GgmlDType::Q4K, 0.2), (GgmlDType::Q6K, 0.2), (GgmlDType::Q5_0, 0.2)];
        for (precision, tolerance) in cases {
            let file = Arc::new(model_file(precision));
            let content = Content::read(&mut &*file).unwrap();
            let ours = Llama::new(&content, &file).unwrap();
            let mut theirs = ModelWeights::from_gguf(content, &mut &*file, &Device::Cpu).unwrap();
            let mut cache = KvCache::default();
            for tokens in [&[1, 2, 3, 4, 5][..], &[6], &[7, 8, 9], &[10]] {
                let batch = Tensor::new(tokens, &Device::Cpu).unwrap().unsqueeze(0).unwrap();
                let expected: Vec<f32> =
                    theirs.forward(&batch, cache.tokens).unwrap().squeeze(0).unwrap().to_vec1().unwrap();
                let found: Vec<f32> = ours.read(tokens, &mut cache).unwrap().to_vec1().unwrap();
                let gap =
                    found.iter().zip(&expected).map(|(found, expected)| (found - expected).abs()).fold(0.0, f32::max);
                assert!(gap < tolerance && expected.iter().any(|logit| logit.abs() > 1.0), "{precision:?}: {gap}");
                let tokens_so_far = cache.tokens;
                ours.read(&[11, 12], &mut cache).unwrap();
                cache = cache.start(tokens_so_far).unwrap();
            }
        }
    }
}
