//! Reads `ollama.service` and its drop-ins, since a service does not get the shell's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::sandbox::Sandbox;
use super::{Choice, Manager, System, Variables, children, file_name, read_text};
use crate::install::stamp;

pub const UNIT: &str = "ollama.service";
/// Sorts before `override.conf`, so that `systemctl edit ollama` has the last word.
pub const DROP_IN: &str = "bundle-sycl.conf";
/// The command that our drop-in runs before each start, and the name of its program.
pub const PRESTART: &str = "prestart";

#[derive(Default)]
pub struct Service {
    pub manager: Manager,
    pub program: Option<PathBuf>,
    pub user: Option<String>,
    /// Names or numbers, beside those that the user has anyway.
    pub groups: Vec<String>,
    pub variables: Variables,
    /// Those that the owner has set: all but any in our drop-in.
    pub own: Variables,
    pub capabilities: Vec<String>,
    pub sandbox: Sandbox,
    /// What [`PRESTART`] is told to choose, if the service runs it.
    pub prestart: Option<Choice>,
}

impl Service {
    /// The system's, else this user's.
    pub fn read(system: &System) -> Option<Self> {
        Manager::BOTH.into_iter().find_map(|manager| Self::under(manager, system))
    }

    /// The one that runs this program.
    pub fn running(system: &System, program: Option<&Path>) -> Option<Self> {
        let real = |path: &Path| fs_err::canonicalize(path).ok();
        let mut all = Manager::BOTH.into_iter().filter_map(|manager| Self::under(manager, system));
        all.find(|service| service.program.as_deref().and_then(real) == program.and_then(real))
    }

    fn under(manager: Manager, system: &System) -> Option<Self> {
        let real = |path: PathBuf| system.resolve(&system.inside(&path));
        let folders = manager.unit_folders(system);
        let unit = folders.iter().map(|at| real(at.join(UNIT))).find(|unit| unit.exists())?;
        let drop_ins: BTreeMap<String, PathBuf> = (folders.iter().rev())
            .flat_map(|folder| children(&real(folder.join("ollama.service.d"))))
            .filter(|file| file.extension().is_some_and(|ending| ending == "conf"))
            .map(|file| (file_name(&file), real(file)))
            .collect();
        let files: Vec<PathBuf> = [unit].into_iter().chain(drop_ins.into_values()).collect();
        let is_own =
            |file: &&PathBuf| !file.ends_with(DROP_IN) || stamp::is_users(file).unwrap_or(true);
        let own = Self::of(manager, system, files.iter().filter(is_own)).variables;
        Some(Self { own, ..Self::of(manager, system, files.iter()) })
    }

    fn of<'a>(manager: Manager, system: &System, files: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut service = Self { manager, ..Self::default() };
        let home = dirs::home_dir().filter(|_| manager == Manager::User);
        let home = home.map_or("%h".to_owned(), |home| home.display().to_string());
        let mut variable_files = Vec::new();
        for (key, value) in files.flat_map(|file| service_settings(&read_text(file))) {
            let parts: Vec<_> = value.split("%%").map(|part| part.replace("%h", &home)).collect();
            service.apply(system, &key, &parts.join("%"), &mut variable_files);
        }
        // systemd lets these override `Environment=`, wherever they are named.
        for text in variable_files.iter().map(|file| system.read(file)) {
            let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
            for (name, value) in lines.filter_map(|line| line.split_once('=')) {
                service.variables.insert(name.trim().to_owned(), split_words(value).join(" "));
            }
        }
        service
    }

    /// An empty value resets a list.
    fn apply(&mut self, system: &System, key: &str, value: &str, files: &mut Vec<String>) {
        match key {
            "ExecStart" => {
                let program = split_words(value.trim_start_matches(['-', '@', ':', '+', '!']));
                self.program = program.first().map(|program| system.resolve(Path::new(program)));
            }
            "ExecStartPre" if value.is_empty() => self.prestart = None,
            "ExecStartPre" if split_words(value).get(1).is_some_and(|word| word == PRESTART) => {
                let choice =
                    split_words(value).into_iter().skip_while(|word| word != "--device").nth(1);
                self.prestart = choice.unwrap_or_default().parse().ok();
            }
            "User" => self.user = split_words(value).pop(),
            "Group" | "SupplementaryGroups" => self.groups.extend(split_words(value)),
            "AmbientCapabilities" if value.is_empty() => self.capabilities.clear(),
            "AmbientCapabilities" => {
                self.capabilities.extend(split_words(&value.to_ascii_uppercase()));
            }
            "Environment" if value.is_empty() => self.variables.clear(),
            "Environment" => self.variables.extend(split_words(value).iter().filter_map(|word| {
                word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
            })),
            "EnvironmentFile" if value.is_empty() => files.clear(),
            "EnvironmentFile" => files.push(value.trim_start_matches('-').to_owned()),
            _ => self.sandbox.apply(key, value),
        }
    }
}

/// The settings of the `[Service]` section, in order.
fn service_settings(unit: &str) -> Vec<(String, String)> {
    let lines = unit.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let joined = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let mut in_service = false;
    let mut settings = Vec::new();
    for line in joined.lines() {
        if line.starts_with('[') {
            in_service = line == "[Service]";
        } else if in_service && let Some((key, value)) = line.split_once('=') {
            settings.push((key.trim().to_owned(), value.trim().to_owned()));
        }
    }
    settings
}

/// Splits at spaces, but not within quotes or after a backslash.
pub fn split_words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            ('\\', _) => word.get_or_insert_default().extend(characters.next()),
            ('"' | '\'', None) => quote = Some(character),
            (_, Some(opening)) if opening == character => quote = None,
            (_, None) if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}
