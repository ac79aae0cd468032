//! The arguments that name shared caches and a build farm, whom to trust, and whether to push.

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::Context;
use crate::arc::{Channel, RECIPE, Supplier};
use crate::build::Builder;
use crate::cache::{Address, Caches, Error, Publisher, SecretKey, TrustedKey};
use crate::install::source::Trust;
use crate::remote::{self, Remote};
use crate::store::Store;
use crate::system::System;
use crate::variables;

#[derive(Clone, clap::Args)]
pub struct Addresses {
    /// Look in this shared cache first: a folder, or an http(s)://, s3:// or oci:// address
    // Kept as text, because the parser would repeat a bad value, password and all.
    #[arg(long, value_name = "URL", env = variables::BUNDLE_CACHE.for_flag(), hide_env_values = true)]
    pub cache: Vec<String>,
}

impl Addresses {
    pub fn open(&self, context: &Context, trusted: Vec<TrustedKey>) -> Result<Caches, Error> {
        let mut addresses = Vec::new();
        // A CI script passes a variable that has no value as an empty word.
        for text in self.cache.iter().filter(|text| !text.is_empty()) {
            let address = Address::parse(text)?;
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        Ok(Caches::new(addresses, trusted, context.offline))
    }
}

#[derive(Clone, clap::Args)]
pub struct Trusted {
    #[command(flatten)]
    pub addresses: Addresses,

    /// Use the cache entries that this key signed: a public key, or its file
    #[arg(long, value_name = "PUBKEY", env = variables::BUNDLE_TRUST.for_flag(), hide_env_values = true)]
    pub trust: Vec<String>,

    /// Run steps on your own Remote Execution server: unix:PATH, or a grpc:// or grpcs:// address
    #[arg(long, value_name = "URL", env = variables::BUNDLE_REMOTE.for_flag(), hide_env_values = true)]
    remote: Option<String>,
}

impl Trusted {
    /// One that uses the caches and the server that were named.
    pub fn builder<'a>(
        &self,
        context: &Context,
        store: &'a Store,
        caches: &'a Caches,
    ) -> Result<Builder<'a>, remote::Error> {
        let address = self.remote.as_deref().filter(|text| !text.trim().is_empty());
        let remote = address.map(|text| Remote::new(text, context.offline)).transpose()?;
        Ok(context.builder(store).with_caches(caches).with_remote(remote))
    }

    pub fn supplier(
        &self,
        context: &Context,
        signer: Option<&SecretKey>,
    ) -> Result<Supplier, Error> {
        let remote = self.remote.clone().filter(|text| !text.trim().is_empty());
        let (access, caches) = (context.access(), self.open(context, signer)?);
        Ok(Supplier { access, jobs: context.jobs(), caches, remote, may_build: true })
    }

    fn keys(&self) -> Result<Vec<TrustedKey>, Error> {
        self.trust.iter().filter(|key| !key.is_empty()).map(|key| TrustedKey::load(key)).collect()
    }

    /// For an artifact that is built already.
    pub fn for_file(&self, context: &Context) -> Result<Trust, Error> {
        Ok(Trust { keys: self.keys()?, is_standing: !context.has_trust_flag })
    }

    /// Whoever signs trusts their own key.
    pub fn open(&self, context: &Context, signer: Option<&SecretKey>) -> Result<Caches, Error> {
        let own = signer.map(|signer| signer.public.clone());
        self.addresses.open(context, self.keys()?.into_iter().chain(own).collect())
    }
}

// For the commands that look in a cache's index first. A doc comment would become their help.
#[derive(clap::Args)]
pub struct Supplied {
    #[command(flatten)]
    pub given: Trusted,

    /// Fail rather than build what neither the store nor a cache has
    #[arg(long)]
    require_cache: bool,
}

impl Supplied {
    /// The environment's key says nothing of a cache that was not given with it.
    pub fn as_given(&self, context: &Context) -> Channel {
        let (caches, trust) = (self.given.addresses.cache.clone(), self.given.trust.clone());
        let is_apart = caches.is_empty() && !context.has_trust_flag;
        Channel { caches, trust: if is_apart { Vec::new() } else { trust } }
    }

    /// Only runners have a cache by default.
    pub fn channel(
        &self,
        context: &Context,
        system: &System,
        recipe: &str,
    ) -> miette::Result<Channel> {
        if !recipe.trim().eq_ignore_ascii_case(RECIPE) {
            return Ok(self.as_given(context));
        }
        let (caches, trust) =
            context.built_in.iter().map(|(at, key)| ((*at).to_owned(), (*key).to_owned())).unzip();
        let mut channel =
            self.as_given(context).or(Channel::remembered(system)?).or(Channel { caches, trust });
        let standing = self.given.trust.iter().filter(|key| !channel.trust.contains(key));
        channel.trust.extend(standing.cloned().collect::<Vec<_>>());
        Ok(channel)
    }

    pub fn supplier(&self, context: &Context, channel: Channel) -> Result<Supplier, Error> {
        let addresses = Addresses { cache: channel.caches };
        let filled = Trusted { addresses, trust: channel.trust, ..self.given.clone() };
        Ok(Supplier { may_build: !self.require_cache, ..filled.supplier(context, None)? })
    }
}

#[derive(clap::Args)]
#[group(id = "pushing")]
pub struct Push {
    /// Add what they lack to the caches that can be written
    #[arg(long, requires = "cache")]
    pub push: bool,

    /// Also push what may not be redistributed, since only its licensees can read the cache
    #[arg(long, requires = "push")]
    private: bool,
}

impl Push {
    pub fn publisher<'a>(&self, caches: &'a Caches) -> Result<Option<Publisher<'a>>, Error> {
        self.push.then(|| Publisher::new(caches, self.private)).transpose()
    }
}

/// Whether the keys are this command's, and not the environment's.
pub fn has_trust_flag(matches: &ArgMatches) -> bool {
    matches.subcommand().is_some_and(|(_, given)| {
        given.ids().any(|id| id == "trust")
            && given.value_source("trust") == Some(ValueSource::CommandLine)
    })
}
