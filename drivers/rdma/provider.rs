// SPDX-License-Identifier: GPL-2.0

//! The whole set of verbs that a registered device has.

use crate::bindings;

macro_rules! provider {
    ($($module:ident),+ $(,)?) => {
        /// A driver that implements the `Operations` of every module.
        pub(crate) trait Provider: $(super::$module::Operations +)+ {}

        impl<D: $(super::$module::Operations +)+> Provider for D {}

        /// Has each module fill its part of the table.
        pub(super) fn install<D: Provider>(driver: &D, ops: &mut bindings::ib_device_ops) {
            super::device::install(driver, ops);
            $(super::$module::install(driver, ops);)+
        }
    };
}

provider! {
    ah,
    context,
    counters,
    cq,
    mad,
    mr,
    multicast,
    pd,
    port,
    qp,
    srq,
    work,
}
