// SPDX-License-Identifier: GPL-2.0

//! The breaches of all cards, set against those that tests have said they will cause.

/// So many unexpected complaints are shown and kept. A broken driver can cause millions.
const MOST_SHOWN: usize = 100;

struct Expectation {
    node: u8,
    text: String,
    except: Option<String>,
    met: bool,
}

/// The verdict on a run.
#[derive(Default)]
pub struct Complaints {
    expectations: Vec<Expectation>,
    /// Those that no test has asked for yet.
    unexpected: Vec<(u8, String)>,
    failed: bool,
}

impl Complaints {
    /// Logs a complaint of one of a guest's cards.
    pub fn file(&mut self, node: u8, complaint: String) {
        let mut expected = false;
        for expectation in &mut self.expectations {
            let excepted = expectation
                .except
                .as_ref()
                .is_some_and(|text| complaint.contains(text));
            if expectation.node == node && complaint.contains(&expectation.text) && !excepted {
                expectation.met = true;
                expected = true;
            }
        }
        if expected {
            log::debug!("expected: {complaint}");
        } else if self.of(node).count() < MOST_SHOWN {
            log::error!("complaint: {complaint}");
            self.failed = true;
            self.unexpected.push((node, complaint));
        }
    }

    fn of(&self, node: u8) -> impl Iterator<Item = &str> {
        self.unexpected
            .iter()
            .filter(move |(from, _)| *from == node)
            .map(|(_, text)| text.as_str())
    }

    /// Excuses a guest's complaints that contain `text` but not `except`. One must come, unless
    /// it is `optional`.
    pub fn expect(&mut self, node: u8, text: String, except: Option<String>, optional: bool) {
        self.expectations.push(Expectation {
            node,
            text,
            except,
            met: optional,
        });
    }

    /// Ends a guest's expectations, and names one that was not met.
    pub fn end_expectations(&mut self, node: u8) -> Result<(), String> {
        let unmet = self
            .expectations
            .iter()
            .find(|one| one.node == node && !one.met);
        let outcome = unmet.map_or(Ok(()), |one| {
            Err(format!("no complaint contained '{}'", one.text))
        });
        self.expectations.retain(|one| one.node != node);
        outcome
    }

    /// Fails with a guest's unexpected complaints since the last call, if there are any.
    pub fn check(&mut self, node: u8) -> Result<(), String> {
        let complaints: Vec<_> = self.of(node).map(str::to_owned).collect();
        self.unexpected.retain(|(from, _)| *from != node);
        if complaints.is_empty() {
            Ok(())
        } else {
            Err(complaints.join("\n"))
        }
    }

    /// Ends all expectations, and tells whether the run was clean.
    pub fn finish(&mut self) -> bool {
        while let Some(node) = self.expectations.first().map(|one| one.node) {
            if let Err(unmet) = self.end_expectations(node) {
                self.file(node, unmet);
            }
        }
        !self.failed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expectation_excuses_only_its_own_guest_and_text() {
        let mut complaints = Complaints::default();
        complaints.expect(1, "unmapped".into(), Some("bits".into()), false);
        complaints.file(1, "DMA to unmapped memory".into());
        assert_eq!(complaints.check(1), Ok(()));

        complaints.file(1, "unmapped bits".into());
        complaints.file(2, "DMA to unmapped memory".into());
        assert_eq!(complaints.check(1), Err("unmapped bits".into()));
        assert!(complaints.check(2).is_err());
        assert_eq!(complaints.end_expectations(1), Ok(()));
        assert_eq!((complaints.check(1), complaints.finish()), (Ok(()), false));
    }

    #[test]
    fn a_complaint_that_never_comes_fails_the_run_unless_optional() {
        for optional in [false, true] {
            let mut complaints = Complaints::default();
            complaints.expect(1, "unmapped".into(), None, optional);
            assert_eq!(complaints.finish(), optional);
        }
    }
}
