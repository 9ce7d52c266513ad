// SPDX-License-Identifier: GPL-2.0

//! The firmware commands about one queue. All have the same shape.

use crate::{
    firmware::{Command, Input, Output},
    hw::common::Opcode,
};
use core::marker::PhantomData;
use kernel::prelude::*;
use zerocopy::Immutable;

/// A command that names a queue, may hand over a context, and is answered with an `Answer`.
pub(crate) struct Request<'a, Answer = ()> {
    opcode: Opcode,
    modifier: u32,
    variant: u8,
    input: Input<'a>,
    answer: PhantomData<fn() -> Answer>,
}

impl<'a, Answer> Request<'a, Answer> {
    pub(crate) fn new(opcode: Opcode, modifier: u32) -> Self {
        Self {
            opcode,
            modifier,
            variant: 0,
            input: Input::None,
            answer: PhantomData,
        }
    }

    /// `HW2SW_CQ` or `HW2SW_SRQ`, which must be told if they get no mailbox to write to.
    pub(super) fn give_back(opcode: Opcode, number: u32) -> Self {
        Self::new(opcode, number).variant((size_of::<Answer>() == 0).into())
    }

    /// Sets the opcode modifier.
    pub(crate) fn variant(self, variant: u8) -> Self {
        Self { variant, ..self }
    }

    pub(crate) fn mailbox(self, contents: &'a (impl IntoBytes + Immutable)) -> Self {
        let input = Input::Mailbox(contents.as_bytes());
        Self { input, ..self }
    }

    pub(super) fn immediate(self, value: u64) -> Self {
        let input = Input::Immediate(value);
        Self { input, ..self }
    }
}

impl<Answer: Output> Command for Request<'_, Answer> {
    type Output = Answer;

    fn opcode(&self) -> Opcode {
        self.opcode
    }

    fn modifier(&self) -> u32 {
        self.modifier
    }

    fn opcode_modifier(&self) -> u8 {
        self.variant
    }

    fn input(&self) -> Input<'_> {
        self.input
    }
}
