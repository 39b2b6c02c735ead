//! What is known of one provider's models. The user's config wins over the catalogue, and that
//! over the presets.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::config::ModelConfig;

pub(crate) type Table = BTreeMap<String, ModelConfig>;

pub(crate) struct Models {
    pub(crate) catalog: Arc<Catalog>,
    /// The preset that has these models, and its table.
    pub(crate) vendor: (String, &'static Table),
    /// What this provider's own preset says of the vendor's models, if it is not the vendor.
    pub(crate) own: &'static Table,
    pub(crate) user: Table,
    /// What it puts before the vendor's names.
    pub(crate) prefix: &'static str,
    /// Requests are paid for by a plan, and not by the token.
    pub(crate) is_prepaid: bool,
}

impl Models {
    pub(crate) fn find(&self, name: &str) -> ModelConfig {
        let (vendor, table) = &self.vendor;
        // Clouds add a region and a vendor before a name, and a version after it.
        let plain = name.rsplit_once("anthropic.").map_or(name, |(_, plain)| plain);
        let plain = plain.split_once('@').map_or(plain, |(plain, _)| plain);
        let mut listed = self.catalog.model(vendor, plain).over(ModelConfig::find(table, plain));
        if self.is_prepaid {
            listed.price = None;
        }
        self.configured(name).over(ModelConfig::find(self.own, name).over(listed))
    }

    pub(crate) fn configured(&self, name: &str) -> ModelConfig {
        ModelConfig::find(&self.user, name)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        let (vendor, table) = &self.vendor;
        let listed = self.catalog.names(vendor).into_iter().chain(table.keys().cloned());
        let all =
            listed.map(|name| format!("{}{name}", self.prefix)).chain(self.user.keys().cloned());
        all.filter(|name| !name.ends_with('*')).collect()
    }
}
