//! Reads `ollama.service` and its drop-ins, since a service does not get the shell's settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Manager, System, Variables, children, file_name, read_text};

pub const UNIT: &str = "ollama.service";

#[derive(Default)]
pub struct Service {
    pub manager: Manager,
    pub program: Option<PathBuf>,
    pub user: Option<String>,
    /// Names or numbers, beside those that the user has anyway.
    pub groups: Vec<String>,
    pub variables: Variables,
    pub capabilities: Vec<String>,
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
        let folders = manager.unit_folders(system);
        let unit = folders.iter().map(|at| at.join(UNIT)).find(|unit| unit.exists())?;
        let drop_ins: BTreeMap<String, PathBuf> = (folders.iter().rev())
            .flat_map(|folder| children(&folder.join("ollama.service.d")))
            .filter(|file| file.extension().is_some_and(|ending| ending == "conf"))
            .map(|file| (file_name(&file), file))
            .collect();
        let mut service = Self { manager, ..Self::default() };
        let mut variable_files = Vec::new();
        for file in [unit].into_iter().chain(drop_ins.into_values()) {
            for (key, value) in service_settings(&read_text(&file)) {
                let home = dirs::home_dir().filter(|_| manager == Manager::User);
                let home = home.map_or("%h".to_owned(), |home| home.display().to_string());
                let parts: Vec<_> =
                    value.split("%%").map(|part| part.replace("%h", &home)).collect();
                service.apply(system, &key, &parts.join("%"), &mut variable_files);
            }
        }
        // systemd lets these override `Environment=`, wherever they are named.
        for text in variable_files.iter().map(|file| system.read(file)) {
            let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
            for (name, value) in lines.filter_map(|line| line.split_once('=')) {
                service.variables.insert(name.trim().to_owned(), words(value).join(" "));
            }
        }
        Some(service)
    }

    /// An empty value resets a list.
    fn apply(&mut self, system: &System, key: &str, value: &str, files: &mut Vec<String>) {
        match key {
            "ExecStart" => {
                let program = words(value.trim_start_matches(['-', '@', ':', '+', '!']));
                self.program = program.first().map(|program| system.path(program));
            }
            "User" => self.user = words(value).pop(),
            "Group" | "SupplementaryGroups" => self.groups.extend(words(value)),
            "AmbientCapabilities" if value.is_empty() => self.capabilities.clear(),
            "AmbientCapabilities" => self.capabilities.extend(words(&value.to_ascii_uppercase())),
            "Environment" if value.is_empty() => self.variables.clear(),
            "Environment" => self.variables.extend(words(value).iter().filter_map(|word| {
                word.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
            })),
            "EnvironmentFile" if value.is_empty() => files.clear(),
            "EnvironmentFile" => files.push(value.trim_start_matches('-').to_owned()),
            _ => {}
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
fn words(text: &str) -> Vec<String> {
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
