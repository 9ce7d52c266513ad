// SPDX-License-Identifier: GPL-2.0

//! BlueFlame registers, to which a WQE is copied in place of a doorbell.

use hw::common::wqe::UNIT;
use hw::hermon::wqe::{Control, LINE};
use hw::Layout;
use rustc_hash::FxHashMap;

use crate::journal::Breach;
use crate::require;

/// Each half of a register takes one WQE.
const HALF: u64 = 256;

/// The WQEs that have arrived in part, by the address of their half.
#[derive(Default)]
pub struct BlueFlame(FxHashMap<u64, Vec<u8>>);

impl BlueFlame {
    /// Takes a store. Once it completes a WQE's last line, returns the QP's number and the WQE.
    pub fn store(&mut self, address: u64, data: &[u8]) -> Result<Option<(u32, Vec<u8>)>, Breach> {
        let (half, offset) = (address / HALF, (address % HALF) as usize);
        // A process may have died in the middle of the last one.
        let mut wqe = self
            .0
            .remove(&half)
            .filter(|_| offset != 0)
            .unwrap_or_default();
        require!(
            offset == wqe.len(),
            "a BlueFlame store at byte {offset} follows {} bytes",
            wqe.len()
        );
        wqe.extend_from_slice(data);
        if wqe.len() >= Control::SIZE {
            let control = Control::from_prefix(&wqe);
            let size = usize::from(control.units()) * UNIT;
            require!(
                (1..=HALF as usize).contains(&size),
                "a WQE of {size} bytes does not suit BlueFlame"
            );
            if wqe.len() >= size.next_multiple_of(LINE) {
                wqe.truncate(size);
                return Ok(Some((control.blue_flame_qpn(), wqe)));
            }
        }
        self.0.insert(half, wqe);
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn a_wqe_is_due_at_the_end_of_its_last_line() {
        let mut wqe = Control::new()
            .with_units(5)
            .with_blue_flame_qpn(77)
            .as_bytes()
            .to_vec();
        wqe.resize(128, 1);
        let mut registers = BlueFlame::default();
        registers.store(256, &[0; 8]).unwrap();
        let stores = wqe.chunks(8).zip((256..).step_by(8));
        let mut outcomes: Vec<_> = stores
            .map(|(data, address)| registers.store(address, data).unwrap())
            .collect();
        assert_eq!(outcomes.pop(), Some(Some((77, wqe[..80].to_vec()))));
        assert!(outcomes.iter().all(Option::is_none));
        assert!(registers.store(256 + 128, &[0; 8]).is_err());
    }
}
