// SPDX-License-Identifier: GPL-2.0

//! The contexts of regions, EQs, CQs and SRQs.

use hw::common::{rotate_key, QueueStatus, MPT_SOFTWARE_OWNS};
use hw::infinihost::doorbell::RecordType;
use hw::infinihost::registers::MSIX_INTERRUPT_BASE;
use hw::infinihost::{
    sinai_key, ArbelSrqContext, CqContext, EqContext, EqState, Mpt, ResizeCq, TavorSrqContext,
    RESIZE_CQ_MODIFIER,
};
use hw::Layout;
use zerocopy::IntoBytes;

use super::arbel::{self, Counter};
use super::registers::INTERRUPT_PIN;
use super::rings::{Buffer, Completions, Entries};
use super::{tavor, InfiniHost};
use crate::engine::{Command, Cq, Eq, Hca, Memory, Outcome, Pages, Region, Rights, Role, Srq};
use crate::journal::Breach;
use crate::pci::interrupts::Vector;
use crate::require;

fn require_fresh(queue: &str, status: QueueStatus, indices: [u32; 2]) -> Result<(), Breach> {
    require!(status == QueueStatus::Ok, "a new {queue} has a bad status");
    require!(indices == [0, 0], "a new {queue} is not empty");
    Ok(())
}

impl InfiniHost {
    pub(super) fn create_region(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let mpt: Mpt = command.read(&hca.memory)?;
        require!(
            [0, MPT_SOFTWARE_OWNS].contains(&mpt.status()),
            "the entry's status is {:#x}",
            mpt.status()
        );
        require!(mpt.region(), "no known driver makes a window");
        require!(mpt.local_read(), "the region cannot be read");
        require!(
            mpt.local_write() || !(mpt.remote_write() || mpt.atomic()),
            "remote writes need local writes"
        );
        require!(
            !self.sinai_key_rule || sinai_key(mpt.key()) == mpt.key(),
            "key {:#x} breaks Sinai's rule",
            mpt.key()
        );
        let shift = 12 + u32::from(mpt.page_size());
        let region = Region {
            key: if self.chip.is_mem_free() {
                rotate_key(mpt.key())
            } else {
                mpt.key()
            },
            pd: mpt.pd(),
            start: mpt.start(),
            length: mpt.length(),
            rights: Rights {
                local_write: mpt.local_write(),
                remote_read: mpt.remote_read(),
                remote_write: mpt.remote_write(),
                atomic: mpt.atomic(),
            },
            pages: (!mpt.physical()).then_some(Pages {
                mtt: mpt.mtt_address(),
                shift,
                offset: mpt.start() % (1 << shift),
            }),
            ..Region::default()
        };
        if let Some(pages) = region.pages {
            let profile = &hca.memory.profile;
            let segment = 8 * profile.settings.get("mtts_per_seg").unwrap_or(&1);
            let aligned = pages.mtt.wrapping_sub(profile.table(Role::Mtt)?.base) % segment == 0;
            require!(
                aligned,
                "the MTT address {:#x} is not the start of a segment",
                pages.mtt
            );
        }
        hca.memory
            .create_region(command.number, mpt.with_status(0).as_bytes(), region)?;
        Ok(0)
    }

    pub(super) fn create_eq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let context: EqContext = command.read(&hca.memory)?;
        let mem_free = self.chip.is_mem_free();
        let (armed, always_armed) = match (context.state()?, mem_free) {
            (EqState::ArbelArmed, true) | (EqState::TavorArmed, false) => (true, false),
            (EqState::ArbelFired, true) | (EqState::TavorFired, false) => (false, false),
            (EqState::ArbelAlwaysArmed, true) | (EqState::TavorAlwaysArmed, false) => (true, true),
            (state, _) => {
                return Err(crate::breach!("the state {state} is another family's").into())
            }
        };
        let indices = [context.consumer_index(), context.producer_index()];
        require_fresh("EQ", context.status()?, indices)?;
        if !mem_free {
            hca.memory.profile.check_uar(context.uar())?;
        }
        let vector = match context.interrupt() {
            INTERRUPT_PIN => Vector::Pin,
            interrupt => interrupt
                .checked_sub(MSIX_INTERRUPT_BASE)
                .map_or(Vector::Unwired, |vector| Vector::Message(vector.into())),
        };
        let pd = if mem_free {
            context.arbel_pd()
        } else {
            context.tavor_pd()
        };
        let buffer = Buffer {
            lkey: context.lkey(),
            pd,
            start: context.start(),
        };
        let ring = Entries::new(
            &hca.memory,
            buffer,
            context.log_depth(),
            self.chip.limits.log_max_eq_depth(),
        )?;
        let mut eq = Eq::new(Box::new(ring), vector);
        (eq.armed, eq.always_armed) = (armed, always_armed);
        hca.create_eq(command.number, context.as_bytes(), eq)?;
        Ok(0)
    }

    fn completion_ring(
        &self,
        memory: &Memory,
        cqn: u32,
        context: &CqContext,
    ) -> Result<Box<Completions>, Breach> {
        let buffer = Buffer {
            lkey: context.lkey(),
            pd: context.pd(),
            start: context.start(),
        };
        let entries = Entries::new(
            memory,
            buffer,
            context.log_depth(),
            self.chip.limits.log_max_cq_depth(),
        )?;
        let record = |index, kind| Counter::new(memory, context.uar(), index, kind, cqn);
        let consumer = self.chip.is_mem_free().then(|| {
            record(context.arm_record(), RecordType::CqArm).and(record(
                context.consumer_record(),
                RecordType::CqConsumerIndex,
            ))
        });
        Ok(Box::new(Completions(entries, consumer.transpose()?)))
    }

    pub(super) fn create_cq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let context: CqContext = command.read(&hca.memory)?;
        require!(
            context.cqn() == command.number,
            "the context is that of CQ {:#x}",
            context.cqn()
        );
        let indices = [context.consumer_index(), context.producer_index()];
        require_fresh("CQ", context.status()?, indices)?;
        if !self.chip.is_mem_free() {
            hca.eq(context.error_eqn().into())?;
        }
        let ring = self.completion_ring(&hca.memory, command.number, &context)?;
        let mut cq = Cq::new(
            command.number,
            ring,
            context.uar(),
            context.completion_eqn().into(),
        );
        cq.ignore_overrun = context.ignore_overrun();
        hca.create_cq(context.as_bytes(), cq)?;
        Ok(0)
    }

    pub(super) fn resize_cq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        require!(
            command.variant == RESIZE_CQ_MODIFIER,
            "the opcode modifier is {}",
            command.variant
        );
        let resize: ResizeCq = command.read(&hca.memory)?;
        let context = CqContext::from_prefix(hca.memory.context(Role::Cq, command.number)?);
        let context = context
            .with_start(resize.start())
            .with_lkey(resize.lkey())
            .with_log_depth(resize.log_depth());
        let ring = self.completion_ring(&hca.memory, command.number, &context)?;
        let (cq, memory) = hca.cq(command.number)?;
        cq.check_resize(memory, 1 << resize.log_depth())?;
        if !self.chip.is_mem_free() {
            // Tavor keeps its producer index modulo the size, and carries that over.
            cq.rebase(cq.producer - cq.producer % cq.ring.depth());
        }
        cq.ring = ring;
        Ok(0)
    }

    pub(super) fn create_srq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let (memory, srqn) = (&hca.memory, command.number);
        if self.chip.is_mem_free() {
            let context: ArbelSrqContext = command.read(memory)?;
            require!(
                context.srqn() == srqn,
                "the context is that of SRQ {:#x}",
                context.srqn()
            );
            let mut srq = Srq::new(
                srqn,
                context.pd(),
                Box::new(arbel::SharedReceives::new(memory, &context)?),
            );
            srq.limit = context.limit();
            hca.create_srq(context.as_bytes(), srq)?;
        } else {
            let context: TavorSrqContext = command.read(memory)?;
            let mut srq = Srq::new(
                srqn,
                context.pd(),
                Box::new(tavor::Receives::shared(memory, srqn, &context)?),
            );
            (srq.uar, srq.limit) = (Some(context.uar()), context.limit());
            hca.create_srq(context.as_bytes(), srq)?;
        }
        Ok(0)
    }

    pub(super) fn query_srq(&self, hca: &mut Hca, command: &Command) -> Outcome {
        let (srq, memory) = hca.srq(command.number)?;
        let context = memory.context(Role::Srq, command.number)?;
        let waiting = srq.queue.waiting(memory)? as u16;
        if self.chip.is_mem_free() {
            let context =
                ArbelSrqContext::from_prefix(context).with_wqe_counter(srq.queue.counter());
            command.answer(
                memory,
                context
                    .with_limit(srq.limit)
                    .with_wqe_count(waiting)
                    .as_bytes(),
            )
        } else {
            let context = TavorSrqContext::from_prefix(context);
            command.answer(
                memory,
                context
                    .with_limit(srq.limit)
                    .with_wqe_count(waiting)
                    .as_bytes(),
            )
        }
    }
}
