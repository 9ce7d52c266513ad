// SPDX-License-Identifier: GPL-2.0

//! Get and Set of PortInfo, and of Mellanox's extension of it.

use zerocopy::big_endian::U32;
use zerocopy::FromZeros;

use super::attributes::{MellanoxPortInfo, Nibbles, PortInfo};
use super::link::{Link, Modes};
use super::mad::{require, Answer, Mad, Refusal};
use super::routing::UNICAST_LIDS;
use super::{Fabric, Port, PortId, PortState, Speed};

/// In a field of a Set: leave the value alone.
const NO_CHANGE: u8 = 0;
/// The speeds of LinkSpeedEnabled. FDR10 and FDR have fields of their own.
const BASE_SPEEDS: u8 = Speed::Sdr.bit() | Speed::Ddr.bit() | Speed::Qdr.bit();
const ALL_SUPPORTED_SPEEDS: u8 = 15;
const ALL_SUPPORTED_WIDTHS: u8 = 255;
/// In the modifier: the manager knows of extended speeds, so its Set may change them.
const KNOWS_EXTENDED_SPEEDS: u32 = 1 << 31;
const CLIENT_REREGISTER: u8 = 0x80;
const PROTECTION_AND_LMC: u8 = 0xc7;

/// Values of LinkSpeedExtEnabled.
mod extended {
    pub(super) const FIELD: u8 = 0x1f;
    pub(super) const FDR: u8 = 1;
    pub(super) const NONE: u8 = 30;
    pub(super) const ALL_SUPPORTED: u8 = 31;
}

/// Values of PortPhysicalState.
mod physical {
    pub(super) const POLLING: u8 = 2;
    pub(super) const DISABLED: u8 = 3;
    pub(super) const LINK_UP: u8 = 5;
}

/// What the state fields of a Set ask for.
enum Transition {
    Stay,
    Advance(PortState),
    Retrain,
    Enable,
    Disable,
}

impl Transition {
    fn requested(link: &Link, value: &PortInfo) -> Result<Self, Refusal> {
        const DOWN: u8 = PortState::Down as u8;
        const ARMED: u8 = PortState::Armed as u8;
        const ACTIVE: u8 = PortState::Active as u8;
        use PortState::{Active, Armed, Init};

        let physical_state = value.physical_state_and_down_default.high();
        let state = value.speed_supported_and_state.low();
        match (physical_state, state, link.state) {
            (physical::POLLING, NO_CHANGE | DOWN, _) => Ok(Self::Enable),
            (physical::DISABLED, NO_CHANGE | DOWN, _) => Ok(Self::Disable),
            // A link that is down keeps polling, so new modes may bring it up.
            (NO_CHANGE, DOWN, _) | (NO_CHANGE, NO_CHANGE, PortState::Down) => Ok(Self::Retrain),
            (NO_CHANGE, NO_CHANGE, _) => Ok(Self::Stay),
            (NO_CHANGE, ARMED, Init | Armed) => Ok(Self::Advance(Armed)),
            (NO_CHANGE, ACTIVE, Armed | Active) => Ok(Self::Advance(Active)),
            _ => Err(Refusal::InvalidValue),
        }
    }
}

/// The modes that a Set leaves enabled.
fn requested_modes(link: &Link, value: &PortInfo, modifier: u32) -> Result<Modes, Refusal> {
    let Link {
        supported,
        mut enabled,
        ..
    } = *link;

    match value.width_enabled {
        NO_CHANGE => {}
        ALL_SUPPORTED_WIDTHS => enabled.widths = supported.widths,
        widths => enabled.widths = widths,
    }
    let base_speeds = match value.speed_active_and_enabled.low() {
        NO_CHANGE => enabled.speeds,
        ALL_SUPPORTED_SPEEDS => supported.speeds,
        speeds @ (1 | 3 | 5 | 7) => speeds,
        _ => return Err(Refusal::InvalidValue),
    };
    enabled.speeds = (enabled.speeds & !BASE_SPEEDS) | (base_speeds & BASE_SPEEDS);
    if supported.has(Speed::Fdr) && modifier & KNOWS_EXTENDED_SPEEDS != 0 {
        match value.extended_enabled & extended::FIELD {
            NO_CHANGE => {}
            extended::FDR | extended::ALL_SUPPORTED => enabled.set(Speed::Fdr, true),
            extended::NONE => enabled.set(Speed::Fdr, false),
            _ => return Err(Refusal::InvalidValue),
        }
    }
    require(enabled.speeds & !supported.speeds == 0 && enabled.widths & !supported.widths == 0)?;
    Ok(enabled)
}

/// The new value of a field that a capability bounds.
fn capped(requested: u8, current: u8, cap: u8) -> Result<u8, Refusal> {
    require(requested <= cap)?;
    Ok(match requested {
        NO_CHANGE => current,
        _ => requested,
    })
}

/// Copies the fields that govern a physical link.
fn set_link_fields(info: &mut PortInfo, value: &PortInfo) -> Result<(), Refusal> {
    let mtu = &mut info.neighbor_mtu_and_sm_sl;
    let mtu_cap = info.init_reply_and_mtu_cap.low();
    let requested = value.neighbor_mtu_and_sm_sl.high();
    mtu.set_high(capped(requested, mtu.high(), mtu_cap)?);

    let lanes = &mut info.operational_vls_and_filters;
    let vl_cap = info.vl_cap_and_init_type.high();
    let requested = value.operational_vls_and_filters.high();
    lanes.set_high(capped(requested, lanes.high(), vl_cap)?);

    info.vl_high_limit = value.vl_high_limit;
    info.stall_count_and_queue_life = value.stall_count_and_queue_life;
    info.error_thresholds = value.error_thresholds;
    Ok(())
}

/// Copies the fields that only a port with a LID has.
fn set_end_port_fields(info: &mut PortInfo, value: &PortInfo) -> Result<(), Refusal> {
    // Firmware refuses an unassigned LID, which is why ibportstate makes one up.
    require(UNICAST_LIDS.contains(&value.lid.get()) && UNICAST_LIDS.contains(&value.sm_lid.get()))?;
    let sm_sl = value.neighbor_mtu_and_sm_sl.low();
    info.neighbor_mtu_and_sm_sl.set_low(sm_sl);
    *info = PortInfo {
        mkey: value.mkey,
        gid_prefix: value.gid_prefix,
        lid: value.lid,
        sm_lid: value.sm_lid,
        mkey_lease_seconds: value.mkey_lease_seconds,
        protection_and_lmc: value.protection_and_lmc & PROTECTION_AND_LMC,
        mkey_violations: value.mkey_violations,
        pkey_violations: value.pkey_violations,
        qkey_violations: value.qkey_violations,
        reregister_and_timeout: value.reregister_and_timeout & !CLIENT_REREGISTER,
        ..*info
    };
    Ok(())
}

impl Port {
    /// PortInfo for a request that came in through `local_port`.
    fn port_info(&self, local_port: u8) -> PortInfo {
        let link = &self.link;
        let physical_state = match link.active {
            Some(_) => physical::LINK_UP,
            None if link.is_willing() => physical::POLLING,
            None => physical::DISABLED,
        };
        // The active fields mean nothing while the link is down, but must hold legal values.
        let active = link.active.unwrap_or(Modes {
            speeds: Speed::Sdr.bit(),
            widths: 1,
        });
        let fdr = |modes: Modes| u8::from(modes.has(Speed::Fdr));
        PortInfo {
            local_port,
            width_enabled: link.enabled.widths,
            width_supported: link.supported.widths,
            width_active: active.widths,
            speed_supported_and_state: Nibbles::new(
                link.supported.speeds & BASE_SPEEDS,
                link.state as u8,
            ),
            physical_state_and_down_default: Nibbles::new(physical_state, physical::POLLING),
            // Anything faster reads as QDR here.
            speed_active_and_enabled: Nibbles::new(
                active.speeds.min(Speed::Qdr.bit()),
                link.enabled.speeds & BASE_SPEEDS,
            ),
            guid_cap: self.guids.len().try_into().unwrap_or(u8::MAX),
            extended_active_and_supported: Nibbles::new(fdr(active), fdr(link.supported)),
            extended_enabled: fdr(link.enabled),
            ..self.info
        }
    }
}

impl Fabric {
    /// Serves PortInfo. `checked` says that the request's M_Key counts.
    pub(super) fn access_port_info(&mut self, via: PortId, request: &Mad, checked: bool) -> Answer {
        let modifier = request.modifier.get();
        let target = self.select_port(via, modifier & !KNOWS_EXTENDED_SPEEDS)?;
        let end_port = self.port(self.end_port(via));
        let hide_mkey =
            checked && !end_port.accepts_mkey(request.mkey) && end_port.mkey_protection() != 0;

        let mut reregister = 0;
        if let Some(&value) = request.new_value() {
            let value: PortInfo = zerocopy::transmute!(value);
            self.set_port_info(target, &value, modifier)?;
            reregister = value.reregister_and_timeout & CLIENT_REREGISTER;
        }

        let mut info = self.port(target).port_info(via.number);
        info.reregister_and_timeout |= reregister;
        if hide_mkey {
            info.mkey.zero();
        }
        Ok(zerocopy::transmute!(info))
    }

    /// Applies all of a Set, or none of it.
    fn set_port_info(
        &mut self,
        id: PortId,
        value: &PortInfo,
        modifier: u32,
    ) -> Result<(), Refusal> {
        let Port {
            mut info, mut link, ..
        } = *self.port(id);
        let mut transition = Transition::Stay;
        if id == self.end_port(id) {
            set_end_port_fields(&mut info, value)?;
        }
        if id.number != 0 {
            set_link_fields(&mut info, value)?;
            link.enabled = requested_modes(&link, value, modifier)?;
            transition = Transition::requested(&link, value)?;
        }

        let port = self.port_mut(id);
        (port.info, port.link) = (info, link);
        match transition {
            Transition::Stay => {}
            Transition::Advance(state) => self.set_state(id, state),
            Transition::Retrain => self.retraining.push(id),
            Transition::Enable | Transition::Disable => {
                port.link.disabled = matches!(transition, Transition::Disable);
                self.retraining.push(id);
            }
        }
        Ok(())
    }

    pub(super) fn access_mellanox_port_info(&mut self, via: PortId, request: &Mad) -> Answer {
        let target = self.select_port(via, request.modifier.get())?;
        let link = &mut self.port_mut(target).link;
        if !link.supported.has(Speed::Fdr10) {
            return Err(Refusal::UnsupportedAttribute);
        }
        if let Some(&value) = request.new_value() {
            let value: MellanoxPortInfo = zerocopy::transmute!(value);
            if value.change_enable.get() & 1 != 0 {
                link.enabled.set(Speed::Fdr10, value.enabled.get() & 1 != 0);
            }
        }
        let fdr10 = |modes: Modes| U32::new(modes.has(Speed::Fdr10).into());
        Ok(zerocopy::transmute!(MellanoxPortInfo {
            supported: fdr10(link.supported),
            enabled: fdr10(link.enabled),
            active: link.active.map_or(U32::ZERO, fdr10),
            ..MellanoxPortInfo::new_zeroed()
        }))
    }
}
