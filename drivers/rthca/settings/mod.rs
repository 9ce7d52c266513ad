// SPDX-License-Identifier: GPL-2.0

//! What the administrator asks for, and what sysfs shows of the outcome.

mod attributes;
mod parameters;
mod report;

pub(crate) use attributes::card_groups;
pub(crate) use report::Reports;

use crate::plan::{Bytes, Capabilities, Family, Host, Log2, Origin, Profile, Refusal, Setting};
use crate::support::param::{host, ConfigurationFile};
use core::fmt;
use kernel::{device::Device, page::PAGE_SIZE, prelude::*, str::CString, sync::aref::ARef};
use report::Report;

/// One card's settings. They are read at probe, and hold until the card is unbound.
pub(crate) struct Settings {
    device: ARef<Device>,
    family: &'static Family,
    host: Host,
    report: Report,
}

impl Settings {
    /// Gathers the module parameters and the card's two files.
    pub(crate) fn read(device: &Device, family: &'static Family) -> Result<Self> {
        let host = Host {
            ram_bytes: host::ram_bytes(),
            page: Log2::floor(PAGE_SIZE as u64),
            crash_kernel: host::is_crash_kernel(),
        };
        let report = Report::new(device.name(), family, host, parameters::request())?;
        let this = Self {
            device: device.into(),
            family,
            host,
            report,
        };
        this.read_file(family.name, Origin::FamilyFile)?;
        this.read_file(device.name().to_str()?, Origin::AddressFile)?;
        Ok(this)
    }

    fn read_file(&self, stem: &str, origin: Origin) -> Result {
        let path = CString::try_from_fmt(format_args!("rthca/{stem}.conf"))?;
        let name = path.to_str()?;
        let file = ConfigurationFile::read(&path, &self.device)
            .inspect_err(|error| self.fail(format_args!("{name}: cannot be read: {error:?}")))?;
        let Some(file) = file else {
            return Ok(());
        };
        let mut request = self.report.facts.lock().request.clone();
        if let Err(cause) = request.add_file(file.bytes(), origin) {
            self.fail(format_args!("{name}: {cause}"));
            return Err(EINVAL);
        }
        let words = Setting::ALL
            .into_iter()
            .filter_map(|setting| request.asked(setting));
        for rounding in words
            .filter(|asked| asked.origin == origin)
            .filter_map(|asked| asked.rounding())
        {
            dev_info!(self.device, "{}\n", format_args!("{name}: {rounding}"));
        }
        self.report.facts.lock().request = request;
        Ok(())
    }

    /// How many seconds the firmware may take over a command.
    pub(crate) fn command_timeout(&self) -> u32 {
        self.family
            .plain_value(Setting::CommandTimeout, &self.report.facts.lock().request)
    }

    /// Checks what the firmware reports and makes the card's profile, or logs why there is none.
    pub(crate) fn fit(&self, capabilities: &Capabilities) -> Result<Profile> {
        let resources = &capabilities.resources;
        let request = {
            let mut facts = self.report.facts.lock();
            facts.resources = Some(resources.clone());
            facts.request.clone()
        };
        let profile = capabilities
            .check(self.host.page)
            .map_err(Refusal::Capabilities)
            .and_then(|()| Profile::fit(self.family, resources, self.host, &request))
            .map_err(|refusal| {
                self.fail(format_args!("{refusal}"));
                match refusal {
                    Refusal::Overflow(_) => ENOMEM,
                    _ => ENODEV,
                }
            })?;
        for adjustment in profile.adjustments(&request, resources) {
            dev_warn!(self.device, "{}\n", format_args!("{adjustment}"));
        }
        if capabilities.features.blueflame.is_some() && profile.blueflame_offset.is_none() {
            let (bar, uars) = (Bytes(resources.bar2_bytes), Bytes(resources.uar_bytes));
            dev_warn!(
                self.device,
                "{}; not using BlueFlame\n",
                format_args!("BAR 2 is {bar}, with no room behind its {uars} of UARs")
            );
        }
        self.report.facts.lock().profile = Some(profile.clone());
        Ok(profile)
    }

    /// Logs why the card cannot be used, and keeps that for `rthcactl`. Only the first cause counts.
    pub(crate) fn fail(&self, cause: fmt::Arguments<'_>) {
        let mut facts = self.report.facts.lock();
        if facts.failure.is_none() {
            dev_err!(self.device, "{}\n", cause);
            facts.failure = CString::try_from_fmt(cause).ok();
        }
    }
}
