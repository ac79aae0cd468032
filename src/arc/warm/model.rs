//! Made-up GGUF models whose weights are all zero. Which kernels a model needs depends only on its
//! ops, types and shapes, so these need no download, and as sparse files no room.

use std::io::{self, Write};
use std::path::Path;

const TOKENS: u32 = 1024;
const CONTEXT: u32 = 8192;
const ALIGNMENT: usize = 32;

/// ggml's number for a type, and the weights and bytes of one block of it.
#[derive(Clone, Copy, PartialEq)]
struct Type(u32, u32, u32);

const F32: Type = Type(0, 1, 4);
const Q4_0: Type = Type(2, 32, 18);
const Q5_0: Type = Type(6, 32, 22);
const Q8_0: Type = Type(8, 32, 34);
const Q4_K: Type = Type(12, 256, 144);
const Q6_K: Type = Type(14, 256, 210);

impl Type {
    /// What a quantiser takes in its place where a row is no whole number of its blocks.
    fn for_row(self, length: u32) -> Self {
        match self {
            Q4_K if !length.is_multiple_of(self.1) => Q5_0,
            Q6_K if !length.is_multiple_of(self.1) => Q8_0,
            _ => self,
        }
    }
}

pub struct Model {
    architecture: &'static str,
    width: u32,
    feed_forward: u32,
    heads: u32,
    key_heads: u32,
    head_size: u32,
    /// Whether it scales its positions, for which it has a tensor.
    scales_positions: bool,
    /// For each layer, the type of most weights, and that of the values and the last product.
    /// Only a prompt's last token goes through all of the last layer, so that one repeats another.
    layers: &'static [[Type; 2]],
}

/// The two kinds of layer that `Q4_K_M` has.
const FINER: [Type; 2] = [Q4_K, Q6_K];
const PLAIN: [Type; 2] = [Q4_K; 2];

pub const MODELS: [Model; 3] = [
    // Llama 3.1 8B.
    Model {
        architecture: "llama",
        width: 4096,
        feed_forward: 14336,
        heads: 32,
        key_heads: 8,
        head_size: 128,
        scales_positions: true,
        layers: &[FINER, PLAIN, [Q8_0; 2], [Q4_0; 2], PLAIN],
    },
    // Qwen3 0.6B.
    Model {
        architecture: "qwen3",
        width: 1024,
        feed_forward: 3072,
        heads: 16,
        key_heads: 8,
        head_size: 128,
        scales_positions: false,
        layers: &[FINER, PLAIN, FINER],
    },
    // SmolLM2 135M. Many small models have its head size, and rows that need other types.
    Model {
        architecture: "llama",
        width: 576,
        feed_forward: 1536,
        heads: 9,
        key_heads: 3,
        head_size: 64,
        scales_positions: false,
        layers: &[FINER, PLAIN, FINER],
    },
];

/// Each letter is a token, and no two join.
pub fn prompt(letter: char, tokens: usize) -> String {
    letter.to_string().repeat(tokens)
}

impl Model {
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let (metadata, tensors) = (self.metadata(), self.tensors());
        let mut header = [*b"GGUF", 3_u32.to_le_bytes()].concat();
        header.extend([length(tensors.len()), length(metadata.len())].concat());
        for (key, value) in metadata {
            header.extend([string(&key), value].concat());
        }
        let mut offset = 0_u64;
        for (name, Type(number, block, bytes), shape) in tensors {
            header.extend(string(&name));
            header.extend(&length(shape.len())[..4]);
            header.extend(shape.iter().flat_map(|size| u64::from(*size).to_le_bytes()));
            header.extend(number.to_le_bytes());
            header.extend(offset.to_le_bytes());
            // Each has a multiple of 32 rows or weights, so the next is aligned.
            offset += u64::from(shape.iter().product::<u32>() / block * bytes);
        }
        header.resize(header.len().next_multiple_of(ALIGNMENT), 0);
        let mut file = fs_err::File::create(path)?;
        file.write_all(&header)?;
        file.set_len(header.len() as u64 + offset)
    }

    /// Each value starts with GGUF's number for its type.
    fn metadata(&self) -> Vec<(String, Vec<u8>)> {
        let typed = |kind: u32, bytes: &[u8]| [&kind.to_le_bytes(), bytes].concat();
        let number = |value: u32| typed(4, &value.to_le_bytes());
        let real = |value: f32| typed(6, &value.to_le_bytes());
        let (no, text) = (typed(7, &[0]), |value| typed(8, &string(value)));
        let per_token = |kind, items: Vec<u8>| {
            typed(9, &typed(kind, &[&u64::from(TOKENS).to_le_bytes()[..], &items].concat()))
        };
        let letters = ('a'..='z').map(String::from);
        let tokens = letters.chain((26..TOKENS).map(|number| format!("T{number}")));

        let shape = [
            ("block_count", typed(4, &length(self.layers.len())[..4])),
            ("context_length", number(CONTEXT)),
            ("embedding_length", number(self.width)),
            ("feed_forward_length", number(self.feed_forward)),
            ("attention.head_count", number(self.heads)),
            ("attention.head_count_kv", number(self.key_heads)),
            ("attention.key_length", number(self.head_size)),
            ("attention.value_length", number(self.head_size)),
            ("attention.layer_norm_rms_epsilon", real(1e-5)),
            ("rope.freq_base", real(500_000.0)),
        ];
        let tokenizer = [
            ("model", text("llama")),
            ("tokens", per_token(8, tokens.flat_map(|token| string(&token)).collect())),
            ("scores", per_token(6, 0_f32.to_le_bytes().repeat(TOKENS as usize))),
            ("token_type", per_token(5, 1_i32.to_le_bytes().repeat(TOKENS as usize))),
            ("unknown_token_id", number(TOKENS - 3)),
            ("bos_token_id", number(TOKENS - 2)),
            ("eos_token_id", number(TOKENS - 1)),
            ("add_bos_token", no.clone()),
            ("add_space_prefix", no),
        ];
        let mut all = vec![("general.architecture".to_owned(), text(self.architecture))];
        all.extend(shape.map(|(key, value)| (format!("{}.{key}", self.architecture), value)));
        all.extend(tokenizer.map(|(key, value)| (format!("tokenizer.ggml.{key}"), value)));
        all
    }

    fn tensors(&self) -> Vec<(String, Type, Vec<u32>)> {
        let Self { width, feed_forward, head_size, .. } = *self;
        let (queries, keys) = (self.heads * head_size, self.key_heads * head_size);
        let mut all = Vec::new();
        let mut add = |name: &str, kind: Type, shape: &[u32]| {
            all.push((format!("{name}.weight"), kind.for_row(shape[0]), shape.to_vec()));
        };
        add("token_embd", Q4_K, &[width, TOKENS]);
        add("output_norm", F32, &[width]);
        add("output", Q6_K, &[width, TOKENS]);
        if self.scales_positions {
            add("rope_freqs", F32, &[head_size / 2]);
        }
        for (index, &[most, finer]) in self.layers.iter().enumerate() {
            let mut add =
                |name, kind, shape: &[u32]| add(&format!("blk.{index}.{name}"), kind, shape);
            add("attn_norm", F32, &[width]);
            add("attn_q", most, &[width, queries]);
            add("attn_k", most, &[width, keys]);
            add("attn_v", finer, &[width, keys]);
            add("attn_output", most, &[queries, width]);
            add("ffn_norm", F32, &[width]);
            add("ffn_gate", most, &[width, feed_forward]);
            add("ffn_up", most, &[width, feed_forward]);
            add("ffn_down", finer, &[feed_forward, width]);
            if self.architecture == "qwen3" {
                add("attn_q_norm", F32, &[head_size]);
                add("attn_k_norm", F32, &[head_size]);
            }
        }
        all
    }
}

fn length(count: usize) -> [u8; 8] {
    (count as u64).to_le_bytes()
}

fn string(text: &str) -> Vec<u8> {
    [&length(text.len()), text.as_bytes()].concat()
}
