//! What to ask an index for. A shipped recipe goes by its name and options, which needs no git and
//! finds what any release of `bundle` has published.

use super::publish::texts;
use super::supplier::{LATEST, RELEASE, named_release, release};
use crate::cache::Wanted;
use crate::recipe::{Family, Place};
use crate::selection::Query;

/// In the order of preference. `found` is the installed Ollama's release, and `earlier` has the
/// options of the runner before. `None` for a recipe that may have been edited.
pub fn by_name(
    query: &Query,
    found: Option<&str>,
    earlier: &[String],
) -> miette::Result<Option<Vec<Wanted>>> {
    // What this release's recipe lacks, or cannot read, the publisher's may have.
    let pairs = query.settings.iter().map(|it| it.split_once('=').unwrap_or((it, "")));
    let mut wanted = Wanted {
        name: query.recipe.clone(),
        output: query.output.clone(),
        options: pairs.map(|(name, value)| (name.trim().into(), value.trim().into())).collect(),
        ..Wanted::default()
    };
    let family = match Place::of_recipe(&query.recipe) {
        _ if !query.replacements.is_empty() => return Ok(None),
        Ok(Place::Disk(_)) => return Ok(None),
        Ok(shipped) => Family::open(shipped)?,
        Err(_) => return Ok(Some(vec![wanted])),
    };
    let recipe = family.select(&[], &[])?;
    wanted.name = recipe.definition.name.to_string();
    let spelled =
        |name: String| recipe.choose_output(Some(&name)).map_or(name, |it| it.to_string());
    wanted.output = wanted.output.map(spelled);
    for (name, value) in std::mem::take(&mut wanted.options) {
        let known = family.options.parse(&[format!("{name}={value}")]);
        wanted.options.extend(known.map_or_else(|_| [(name, value)].into(), |it| texts(&it)));
    }
    let Some(release) = release(query, found)? else { return Ok(Some(vec![wanted])) };

    // A release that is not listed is taken to admit what the newest listed one does.
    let listed = [format!("{RELEASE}={release}")];
    let listed = if matches!(family.unread(&listed), Ok(None)) { &listed[..] } else { &[] };
    let defaults = texts(&recipe.choices);
    for setting in earlier {
        if let Some((name, value)) = setting.split_once('=')
            && name != RELEASE
            && defaults.get(name).is_some_and(|default| default != value)
            && family.select(&[listed, std::slice::from_ref(setting)].concat(), &[]).is_ok()
        {
            wanted.options.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
    }

    let mut newest = Wanted { newest: Some(RELEASE.to_owned()), ..wanted.clone() };
    newest.options.retain(|name, _| !name.eq_ignore_ascii_case(RELEASE));
    wanted.options.entry(RELEASE.to_owned()).or_insert(release);
    Ok(Some(match named_release(query).or(found) {
        Some(named) if named.eq_ignore_ascii_case(LATEST) => vec![newest],
        Some(_) => vec![wanted],
        // Nobody has asked for that release, so it is not worth a build.
        None => vec![wanted, newest],
    }))
}
