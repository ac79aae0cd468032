//! One timed answer, and the spread of several.

use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use crate::arc::server::{MODEL, SEE_THE_LOG, Server};
use crate::arc::{Error, Fault};

/// A model goes on repeating it, so it never stops early, and no rounding changes its choice.
const SENTENCE: &str = " The old train left the small town at noon and ran north along the river.";
const SENTENCE_TOKENS: u32 = 16;
/// Fewer would not set the pattern.
const FEWEST_SENTENCES: u32 = 4;

#[derive(Clone, Copy, Serialize)]
pub struct Workload {
    pub runs: u32,
    /// Roughly, since each model divides a text in its own way.
    pub prompt_tokens: u32,
    pub generated_tokens: u32,
}

pub struct Answer {
    pub prompt_tokens: u64,
    pub prompt_per_second: f64,
    pub generated_per_second: f64,
    pub first_token_seconds: f64,
    pub tokens: Vec<String>,
}

impl Workload {
    fn sentences(self) -> u32 {
        (self.prompt_tokens / SENTENCE_TOKENS).max(FEWEST_SENTENCES)
    }

    /// With room for a model that needs more tokens for the sentence.
    pub(super) fn context(self) -> u32 {
        self.sentences() * SENTENCE_TOKENS * 3 / 2 + self.generated_tokens
    }

    /// `loading` holds the options that decide how the model is loaded.
    pub(super) fn answer(
        self,
        server: &Server,
        run: u32,
        loading: &Value,
    ) -> Result<Answer, Error> {
        // Ollama skips as much of a prompt as starts like the last one.
        let prompt = format!("{}.{} The", run % 10, SENTENCE.repeat(self.sentences() as usize));
        let mut options = loading.clone();
        for (name, value) in [
            ("temperature", 0),
            ("seed", 1),
            ("repeat_penalty", 1),
            ("num_predict", self.generated_tokens),
        ] {
            options[name] = value.into();
        }
        let request = json!({ "model": MODEL, "prompt": prompt, "raw": true, "options": options });

        let (started, mut first, mut tokens, mut last) =
            (Instant::now(), None, Vec::new(), Value::Null);
        for document in server.stream("generate", &request)? {
            last = document?;
            first.get_or_insert_with(|| started.elapsed());
            tokens.extend(
                last["response"].as_str().filter(|text| !text.is_empty()).map(str::to_owned),
            );
        }
        let failed =
            |cause: &str| Fault::new(format!("Ollama gave no answer: {cause}"), SEE_THE_LOG);
        if let Some(message) = last["error"].as_str() {
            return Err(failed(message).into());
        }
        let rate = |stage: &str| {
            let number = |name: &str| last[format!("{stage}_{name}")].as_f64();
            let count = number("count")? - number("cached_count").unwrap_or_default();
            Some(count / number("duration").filter(|nanoseconds| *nanoseconds > 0.0)? * 1e9)
        };
        let untimed = || failed("it ended with no timings");
        Ok(Answer {
            prompt_tokens: last["prompt_eval_count"].as_u64().ok_or_else(untimed)?,
            prompt_per_second: rate("prompt_eval").ok_or_else(untimed)?,
            generated_per_second: rate("eval").ok_or_else(untimed)?,
            first_token_seconds: first.unwrap_or_default().as_secs_f64(),
            tokens,
        })
    }
}

#[derive(Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample's standard deviation.
    pub deviation: f64,
    pub samples: Vec<f64>,
}

impl Spread {
    /// Of two samples or more.
    pub(super) fn of(samples: impl Iterator<Item = f64>) -> Self {
        let samples: Vec<f64> = samples.collect();
        let count: f64 = samples.iter().map(|_| 1.0).sum();
        let mean = samples.iter().sum::<f64>() / count;
        let squares: f64 = samples.iter().map(|sample| (sample - mean).powi(2)).sum();
        Self { mean, deviation: (squares / (count - 1.0)).sqrt(), samples }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_spread_is_the_samples_standard_deviation() {
        let spread = super::Spread::of([8.0, 10.0, 12.0].into_iter());
        assert_eq!(format!("{} {}", spread.mean, spread.deviation), "10 2");
    }
}
