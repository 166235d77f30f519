//! Quantises the small model's safetensors once, so that every model loads from a GGUF file.

use std::path::Path;

use anyhow::{Context, Result};
use candle_core::quantized::gguf_file::{self, Value};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use serde::Deserialize;

use crate::os::files;

const SHAPE: &str = "config.json";
const CHAT: &str = "tokenizer_config.json";
const WEIGHTS: &str = "model.safetensors";
pub const SOURCES: [&str; 4] = [SHAPE, CHAT, "tokenizer.json", WEIGHTS];
const RENAMES: [(&str, &str); 13] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

#[derive(Deserialize)]
struct Shape {
    hidden_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: u32,
    rms_norm_eps: f32,
    rope_theta: f32,
    eos_token_id: u32,
}

#[derive(Deserialize)]
struct ChatConfig {
    chat_template: String,
}

pub fn to_gguf(folder: &Path, target: &Path) -> Result<()> {
    let read = |name: &str| files::read(&folder.join(name), files::MIB);
    let shape: Shape = serde_json::from_slice(&read(SHAPE)?).context(SHAPE)?;
    let chat: ChatConfig = serde_json::from_slice(&read(CHAT)?).context(CHAT)?;
    let head_size = shape.hidden_size / shape.num_attention_heads;
    let mut tensors = Vec::new();
    for (name, tensor) in candle_core::safetensors::load(folder.join(WEIGHTS), &Device::Cpu)? {
        let name = RENAMES.iter().fold(name, |name, (from, to)| name.replace(from, to));
        let mut tensor = tensor.to_dtype(DType::F32)?;
        if name.contains("attn_q") || name.contains("attn_k") {
            tensor = interleave_halves(&tensor, head_size as usize)?;
        }
        let precision = if tensor.rank() == 1 { GgmlDType::F32 } else { GgmlDType::Q8_0 };
        tensors.push((name, QTensor::quantize(&tensor, precision)?));
    }
    let metadata = [
        ("general.architecture", Value::String("llama".into())),
        ("llama.block_count", Value::U32(shape.num_hidden_layers)),
        ("llama.embedding_length", Value::U32(shape.hidden_size)),
        ("llama.attention.head_count", Value::U32(shape.num_attention_heads)),
        ("llama.attention.head_count_kv", Value::U32(shape.num_key_value_heads)),
        ("llama.attention.layer_norm_rms_epsilon", Value::F32(shape.rms_norm_eps)),
        ("llama.rope.dimension_count", Value::U32(head_size)),
        ("llama.rope.freq_base", Value::F32(shape.rope_theta)),
        ("tokenizer.ggml.eos_token_id", Value::U32(shape.eos_token_id)),
        ("tokenizer.chat_template", Value::String(chat.chat_template)),
    ];
    let mut bytes = std::io::Cursor::new(Vec::new());
    let metadata: Vec<_> = metadata.iter().map(|(key, value)| (*key, value)).collect();
    let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    gguf_file::write(&mut bytes, &metadata, &tensors)?;
    files::write_atomically(target, |out| out.write_all(bytes.get_ref()))?;
    Ok(std::fs::remove_file(folder.join(WEIGHTS))?)
}

/// Rotary embeddings pair a head's two halves in safetensors, and neighbouring rows in GGUF.
fn interleave_halves(weights: &Tensor, head_size: usize) -> candle_core::Result<Tensor> {
    let (rows, columns) = weights.dims2()?;
    weights.reshape((rows / head_size, 2, head_size / 2, columns))?.transpose(1, 2)?.reshape((rows, columns))
}
