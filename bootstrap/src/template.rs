//! The options and attributes that a bootstrap gives to each channel it makes.

use std::sync::Arc;

use nioxide_channel::{
    AttributeKey, Attributes, ChannelBuilder, ChannelConfig, ChannelOption, RESOLVER, Resolver,
    Result,
};

/// Options are checked when they are used, so that a chain of setters needs no `?`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    options: Vec<ChannelOption>,
    pub(crate) attributes: Attributes,
}

impl Template {
    pub(crate) fn set_option(&mut self, option: ChannelOption) {
        self.options.push(option);
    }

    pub(crate) fn set_attr<T: Send + Sync + 'static>(&mut self, key: AttributeKey<T>, value: T) {
        self.attributes.set(key, value);
    }

    /// Gives `resolver` to the channels, and returns it for the bootstrap's own lookups.
    pub(crate) fn set_resolver(&mut self, resolver: impl Resolver) -> Arc<dyn Resolver> {
        let resolver: Arc<dyn Resolver> = Arc::new(resolver);
        self.set_attr(RESOLVER, Arc::clone(&resolver));
        resolver
    }

    pub(crate) fn config(&self) -> Result<ChannelConfig> {
        self.options.iter().cloned().try_fold(ChannelConfig::new(), ChannelConfig::with)
    }

    pub(crate) fn apply_to<In: 'static, Out: 'static>(
        &self,
        builder: ChannelBuilder<In, Out>,
    ) -> ChannelBuilder<In, Out> {
        let builder = builder.default_attrs(&self.attributes);
        self.options.iter().cloned().fold(builder, ChannelBuilder::option)
    }
}
