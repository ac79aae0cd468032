//! `bundle plan`

use std::fmt;

use serde::Serialize;

use super::Context;
use super::caches::Trusted;
use super::report::{Outcome, Report, size};
use super::selection::Selection;
use crate::build::{CriticalPath, NodeKind, Origin, Plan};
use crate::progress::roughly;
use crate::recipe::list;

#[derive(clap::Args)]
#[command(mut_arg("remote", |flag| {
    flag.hide(true).env(None).value_parser(|_: &str| Err::<String, _>("a plan runs no step"))
}))]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    caches: Trusted,
}

#[derive(Serialize)]
struct Plans {
    variants: Vec<Plan>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let variants = self.selection.query().load_variants(&context.access(), true)?;
        let caches = self.caches.open(context, None)?;
        let store = context.store()?;
        let builder = context.builder(&store).with_caches(&caches);
        let plans = variants.iter().map(|selected| Ok(builder.plan(&selected.target()?)?));
        context.finish(&Plans { variants: plans.collect::<miette::Result<_>>()? })
    }
}

fn describe(from: Origin) -> &'static str {
    match from {
        Origin::Store => "in the store",
        Origin::Cache => "in a shared cache",
        Origin::Build => "to build",
    }
}

impl fmt::Display for Plans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for plan in &self.variants {
            write!(f, "{}", plan.output)?;
            plan.options.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))?;
            writeln!(f, ": {}\n  key       {}", describe(plan.from), plan.key)?;
            if plan.from != Origin::Build {
                continue;
            }
            match plan.changed.as_deref() {
                None => writeln!(f, "  changed   this store has no earlier build to compare with")?,
                Some([]) => {
                    writeln!(f, "  changed   nothing: the artifact was removed from the store")?;
                }
                Some(changed) => writeln!(f, "  changed   {}", changed.join(", "))?,
            }
            let own = |kind| {
                let nodes = plan.graph.iter().filter(move |node| node.kind == kind);
                nodes.filter_map(|node| Some((node, node.own.as_ref()?)))
            };
            for (node, (name, _)) in own(NodeKind::Pack) {
                writeln!(f, "  recipe    {name}: {}", describe(node.from))?;
            }
            let mut above = None;
            for (node, (name, after)) in own(NodeKind::Step) {
                let unless = if node.key.is_none() {
                    ", unless its inputs turn out to have a result"
                } else {
                    ""
                };
                write!(f, "  step      {name}: {}{unless}", describe(node.from))?;
                if let Some(seconds) = node.seconds.filter(|_| node.from == Origin::Build) {
                    write!(f, "; about {}", roughly(seconds))?;
                }
                // The parts of a step have the same inputs.
                let is_new = above.replace(after) != Some(after);
                writeln!(
                    f,
                    "; after {}",
                    if is_new { list(after) } else { "the same".to_owned() }
                )?;
            }
            if let Some(CriticalPath { nodes, seconds, total_seconds }) = &plan.critical_path {
                write!(f, "  critical  {}", nodes.join(" > "))?;
                if let Some((path, all)) = seconds.zip(*total_seconds) {
                    write!(f, ": about {}, of {} in all", roughly(path), roughly(all))?;
                }
                writeln!(f)?;
            }
            if plan.download > 0 {
                writeln!(f, "  download  {}", size(plan.download))?;
            }
        }
        Ok(())
    }
}

impl Report for Plans {}
