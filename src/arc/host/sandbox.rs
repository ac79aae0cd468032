//! The settings by which a unit keeps its service from the GPU's render nodes.

use super::split_words;

#[derive(Default)]
pub struct Sandbox {
    has_private_devices: bool,
    policy: String,
    allowed: Vec<String>,
    bound: Vec<String>,
    inaccessible: Vec<String>,
}

impl Sandbox {
    /// An empty value resets a list.
    pub fn apply(&mut self, key: &str, value: &str) {
        let is_true = ["1", "yes", "y", "true", "t", "on"].contains(&&*value.to_ascii_lowercase());
        let list = match key {
            "PrivateDevices" => return self.has_private_devices = is_true,
            "DevicePolicy" => return value.clone_into(&mut self.policy),
            "DeviceAllow" => &mut self.allowed,
            "BindPaths" => &mut self.bound,
            "InaccessiblePaths" => &mut self.inaccessible,
            _ => return,
        };
        if value.is_empty() {
            list.clear();
        }
        list.extend(
            split_words(value).iter().map(|word| word.trim_start_matches(['-', '+']).to_owned()),
        );
    }

    /// The setting that hides `node`, and the one that undoes it.
    pub fn hides(&self, node: &str) -> Option<(String, &'static str)> {
        let covers = |path: &String| {
            std::path::Path::new(node).starts_with(path.split(':').next().unwrap_or(path))
        };
        let allows =
            |device: &String| device == "char-drm" || device == node || device.ends_with("-render");
        let is_closed =
            self.has_private_devices || ["strict", "closed"].contains(&self.policy.as_str());
        if self.has_private_devices && !self.bound.iter().any(covers) {
            Some(("PrivateDevices=yes".to_owned(), "PrivateDevices=no"))
        } else if let Some(path) = self.inaccessible.iter().find(|path| covers(path)) {
            Some((format!("InaccessiblePaths={path}"), "InaccessiblePaths="))
        } else if self.allowed.iter().any(allows) || !is_closed && self.allowed.is_empty() {
            None
        } else {
            let setting = match self.policy.as_str() {
                "" | "auto" => "DeviceAllow=, which lacks it,".to_owned(),
                policy => format!("DevicePolicy={policy}"),
            };
            Some((setting, "DeviceAllow=char-drm rw"))
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_way_to_hide_a_node_is_seen_and_so_is_its_undoing() {
        for (lines, remedy) in [
            ("PrivateDevices=True", Some("PrivateDevices=no")),
            ("PrivateDevices=yes;PrivateDevices=no", None),
            ("PrivateDevices=yes;BindPaths=/dev/dri", Some("DeviceAllow=char-drm rw")),
            ("PrivateDevices=yes;BindPaths=-/dev/dri;DeviceAllow=char-drm rw", None),
            ("DevicePolicy=closed;DeviceAllow=char-nvidiactl", Some("DeviceAllow=char-drm rw")),
            ("DevicePolicy=strict;DeviceAllow=/dev/dri/renderD128 rw", None),
            ("DeviceAllow=/dev/dri/renderD129 rw", Some("DeviceAllow=char-drm rw")),
            ("DeviceAllow=/dev/kfd;DeviceAllow=", None),
            ("InaccessiblePaths=/home -/dev/dri/", Some("InaccessiblePaths=")),
        ] {
            let mut sandbox = super::Sandbox::default();
            let settings = lines.split(';').filter_map(|line| line.split_once('='));
            settings.for_each(|(key, value)| sandbox.apply(key, value));
            assert_eq!(
                sandbox.hides("/dev/dri/renderD128").map(|found| found.1),
                remedy,
                "{lines}"
            );
        }
    }
}
