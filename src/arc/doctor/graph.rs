//! Reads from a log how ggml's scheduler divided a graph between the GPU and the CPU.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::gguf::Tensor;

/// The scheduler's log cuts a tensor's name to this many bytes.
const NAME_WIDTH: usize = 20;

#[derive(Default)]
pub struct Graph {
    splits: usize,
    gpu_ops: BTreeSet<String>,
    /// Each op on the CPU, with the names of its result and inputs.
    cpu_nodes: Vec<(String, Vec<String>)>,
}

/// Why nodes run on the CPU, with how many do.
#[derive(Debug, Default, PartialEq)]
pub struct Fallbacks {
    /// By the weights' type and the op that reads them.
    pub weights: BTreeMap<(String, String), usize>,
    pub ops: BTreeMap<String, usize>,
}

impl Graph {
    /// The log's last graph with that many splits. It also has the other of the prompt's and the
    /// token's, and graphs that try out features such as flash attention.
    pub fn with_splits(wanted: usize, log: impl Iterator<Item = String>) -> Option<Self> {
        let (mut graph, mut on_cpu, mut found) = (Self::default(), false, None);
        for line in log {
            if let Some((_, split)) = line.split_once("## SPLIT #") {
                if split.starts_with("0:") {
                    found = Some(take(&mut graph)).filter(|last| last.splits == wanted).or(found);
                }
                graph.splits += 1;
                on_cpu = split.contains(": CPU");
            } else if let Some((op, tensors)) = node(&line) {
                if on_cpu {
                    graph.cpu_nodes.push((op, tensors));
                } else {
                    graph.gpu_ops.insert(op);
                }
            }
        }
        Some(graph).filter(|last| last.splits == wanted).or(found)
    }

    /// The scheduler also moves the neighbours of a CPU node, so an op that runs on the GPU
    /// elsewhere is named only when nothing else explains the splits.
    pub fn fallbacks(&self, tensors: &[Tensor]) -> Fallbacks {
        let cut = |name: &str| name.chars().take(NAME_WIDTH).collect::<String>();
        let kinds: BTreeMap<String, &str> =
            tensors.iter().map(|tensor| (cut(&tensor.name), tensor.kind.as_str())).collect();
        let mut found = Fallbacks::default();
        // Tokens, their positions and their types are always looked up on the CPU.
        let is_input = |name: &String| kinds.contains_key(name) && !name.starts_with("blk.");
        for (op, names) in &self.cpu_nodes {
            // Every op takes F32, so then the type is not the cause.
            match names.iter().filter_map(|name| kinds.get(name)).find(|kind| **kind != "F32") {
                _ if op == "GET_ROWS" && names.iter().any(is_input) => {}
                Some(kind) => {
                    *found.weights.entry(((*kind).to_owned(), op.clone())).or_default() += 1;
                }
                None => *found.ops.entry(op.clone()).or_default() += 1,
            }
        }
        if !found.weights.is_empty() || found.ops.keys().any(|op| !self.gpu_ops.contains(op)) {
            found.ops.retain(|op, _| !self.gpu_ops.contains(op));
        }
        found
    }
}

/// Reads `node # 3 ( MUL_MAT): NAME (SIZE) [BACKEND ] use=1: NAME (SIZE) [BACKEND ] …`.
fn node(line: &str) -> Option<(String, Vec<String>)> {
    let (op, tensors) = line.split_once("node #")?.1.split_once('(')?.1.split_once("):")?;
    let name = |tensor: &str| Some(tensor.rsplit_once(" (")?.0.rsplit(' ').next()?.to_owned());
    Some((op.trim().to_owned(), tensors.split(']').filter_map(name).collect()))
}

#[cfg(test)]
mod tests {
    use super::{Graph, Tensor};

    const RECURRENT: &str = "\
## SPLIT #0: CPU # 0 inputs
node #  0 (FLASH_ATTN):          __fattn__-0 (   2K) [  CPU         ] use=1:
## SPLIT #0: CPU # 0 inputs
node #  0 (  GET_ROWS):             inp_embd (   2K) [  CPU         ] use=2:    token_embd.weight (  54M) [  CPU         ]
## SPLIT #1: SYCL0 # 1 inputs: [inp_embd (   2K)]
node #  1 (       MUL):          attn_norm-0 (   2K) [SYCL0         ] use=3:               norm-0 (   2K) [SYCL0         ]
## SPLIT #2: CPU # 1 inputs: [attn_norm-0 (   2K)]
node #  2 ( SOLVE_TRI):               node_2 (   2K) [  CPU         ] use=1:    attn_norm-0 (view) (   2K) [ NULL         ]
node #  3 (       MUL):               node_3 (   2K) [  CPU         ] use=1: blk.0.ssm_norm.weigh (   2K) [  CPU         ]";

    #[test]
    fn an_op_that_never_reaches_the_gpu_is_named_and_its_neighbours_are_not() {
        let tensors = [("token_embd.weight", "Q8_0"), ("blk.0.ssm_norm.weight", "F32")]
            .map(|(name, kind)| Tensor { name: name.to_owned(), kind: kind.to_owned() });
        let log = RECURRENT.lines().chain(["## SPLIT #0: SYCL0 # 0 inputs"]).map(str::to_owned);
        let found = Graph::with_splits(3, log).unwrap().fallbacks(&tensors);
        assert_eq!(found.ops, [("SOLVE_TRI".to_owned(), 1)].into());
        assert!(found.weights.is_empty());
    }
}
