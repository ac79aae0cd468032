//! Which of the measured ways to run a model is the fastest, and how an owner gets it.

use serde::Serialize;

use super::{Backend, Measured, Outcome, Workload};

/// Ollama's batch is never smaller, so a shorter prompt cannot gain from a larger one.
const LEAST_BATCH: u64 = 512;

#[derive(Serialize)]
pub struct Fastest {
    pub backend: Backend,
    pub batch: Option<u32>,
    /// For one prompt and its answer.
    pub seconds: f64,
    pub steps: Vec<String>,
}

impl Fastest {
    /// Of those whose tokens do not differ from the CPU's. `vulkan` are the variables for that.
    pub(super) fn of(
        results: &[Outcome],
        large_batch: &[Outcome],
        workload: Workload,
        vulkan: &[(&str, &str)],
    ) -> Option<Self> {
        let gains = |large: &&Outcome| {
            let usual = results.iter().find(|usual| usual.backend == large.backend);
            let pair = large.measured.as_ref().zip(usual.and_then(|usual| usual.measured.as_ref()));
            pair.is_some_and(|(large, usual)| reads_faster(large, usual))
        };
        let timed = (results.iter().chain(large_batch.iter().filter(gains)))
            .filter(|one| one.agrees != Some(false))
            .filter_map(|one| Some((one, seconds(one.measured.as_ref()?, workload))));
        let (&Outcome { backend, batch, .. }, seconds) =
            timed.min_by(|a, b| a.1.total_cmp(&b.1))?;

        let option = |name: &str, value: u32| {
            format!(
                "put `PARAMETER {name} {value}` in the model's Modelfile, or {name} in a request's options"
            )
        };
        let mut steps = vec![match backend {
            Backend::Sycl => "keep the runner and the settings of `bundle setup`".to_owned(),
            Backend::Vulkan => {
                let settings = vulkan.iter().map(|(name, value)| format!("{name}={value}"));
                let settings = settings.collect::<Vec<_>>().join(" and ");
                format!("start Ollama, or its service (`systemctl edit ollama`), with {settings}")
            }
            Backend::Cpu => option("num_gpu", 0),
        }];
        steps.extend(batch.map(|batch| option("num_batch", batch)));
        Some(Self { backend, batch, seconds, steps })
    }
}

fn seconds(one: &Measured, workload: Workload) -> f64 {
    f64::from(workload.prompt_tokens) / one.prompt_per_second.mean
        + f64::from(workload.generated_tokens) / one.generated_per_second.mean
}

/// By more than the runs vary, since a larger batch costs memory.
fn reads_faster(large: &Measured, usual: &Measured) -> bool {
    let [new, old] = [large, usual].map(|one| &one.prompt_per_second);
    large.prompt_tokens > LEAST_BATCH && new.mean - new.deviation > old.mean + old.deviation
}

#[cfg(test)]
mod tests {
    use super::Backend::{Cpu, Sycl, Vulkan};
    use super::{Backend, Fastest, Measured, Outcome, Workload};
    use crate::arc::bench::Spread;

    fn outcome(backend: Backend, batch: Option<u32>, prompt: f64, answer: f64) -> Outcome {
        let around = |mean: f64| Spread::of([mean * 0.98, mean * 1.02].into_iter());
        let measured = Measured {
            devices: Vec::new(),
            layers: None,
            graph_splits: None,
            token_graph_splits: None,
            prompt_tokens: 2048,
            prompt_per_second: around(prompt),
            generated_per_second: around(answer),
            cold_first_token_seconds: 0.0,
            warm_first_token_seconds: around(0.0),
            first_tokens: String::new(),
        };
        Outcome { backend, batch, measured: Some(measured), agrees: None, error: None }
    }

    fn steps(results: &[Outcome], large_batch: &[Outcome]) -> String {
        let workload = Workload { runs: 2, prompt_tokens: 2048, generated_tokens: 128 };
        let fastest = Fastest::of(results, large_batch, workload, &[("OLLAMA_VULKAN", "1")]);
        fastest.unwrap().steps.join("; ")
    }

    #[test]
    fn the_whole_request_decides_and_a_wrong_answer_never_wins() {
        let (sycl, vulkan) =
            (outcome(Sycl, None, 2000.0, 20.0), outcome(Vulkan, None, 1000.0, 60.0));
        let mut results = [sycl, vulkan, outcome(Cpu, None, 100.0, 10.0)];
        assert!(steps(&results, &[]).ends_with("with OLLAMA_VULKAN=1"));
        results[1].agrees = Some(false);
        assert!(steps(&results, &[]).ends_with("`bundle setup`"));
        results[0].measured = None;
        assert!(steps(&results, &[]).contains("num_gpu 0"));
    }

    #[test]
    fn a_large_batch_is_advised_only_for_a_gain_that_is_no_chance() {
        let usual = [outcome(Sycl, None, 1000.0, 50.0)];
        let is_advised = |large| steps(&usual, &[large]).contains("num_batch 2048");
        assert!(is_advised(outcome(Sycl, Some(2048), 1400.0, 50.0)));
        assert!(!is_advised(outcome(Sycl, Some(2048), 1020.0, 51.0)));
        let mut short = outcome(Sycl, Some(2048), 1400.0, 50.0);
        short.measured.as_mut().unwrap().prompt_tokens = 500;
        assert!(!is_advised(short));
    }
}
