// SPDX-License-Identifier: GPL-2.0

//! Which family plays each model.

use crate::engine::{Family, Spec};
use crate::options::{CardOptions, Model};
use crate::{hermon, infinihost};

/// A card at power-on, or why its keys do not suit its model.
pub fn build(options: &CardOptions) -> Result<(Spec, Box<dyn Family>), String> {
    match options.model {
        Model::Tavor | Model::ArbelTavor | Model::Arbel | Model::Sinai => {
            infinihost::model(options)
        }
        Model::Hermon | Model::Connectx3 => hermon::model(options),
    }
}
