// SPDX-License-Identifier: GPL-2.0

//! `rthcactl ports` on fat trees in ibsim, with the stock tools as witnesses.

use serde_json::Value;
use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

/// ibsim numbers its switches from here, in the order of its file.
const FIRST_SWITCH: u64 = 0x20_0000;

/// A three-level tree of `radix`-port switches with 4X QDR links. Edge switches come first.
fn fat_tree(radix: usize) -> String {
    let half = radix / 2;
    let mut cables = BTreeMap::<String, String>::new();
    let mut connect = |ends: [(String, usize); 2]| {
        for [(node, port), (peer, peer_port)] in [[&ends[0], &ends[1]], [&ends[1], &ends[0]]] {
            let lines = cables.entry(node.clone()).or_default();
            writeln!(
                lines,
                "[{}] \"{peer}\"[{}] s=7 w=3",
                port + 1,
                peer_port + 1
            )
            .unwrap();
        }
    };
    for switch in 0..radix * half {
        let (pod, place) = (switch / half, switch % half);
        for port in 0..half {
            let (edge, middle) = (format!("edge{switch:03}"), format!("middle{switch:03}"));
            connect([
                (edge.clone(), port),
                (format!("host{}", switch * half + port), 0),
            ]);
            connect([
                (edge, half + port),
                (format!("middle{:03}", pod * half + port), place),
            ]);
            connect([
                (middle, half + port),
                (format!("top{:03}", place * half + port), pod),
            ]);
        }
    }
    let nodes = cables
        .iter()
        .map(|(node, lines)| match node.starts_with("host") {
            true => format!("Hca 1 \"{node}\"\n{lines}\n"),
            false => format!("Switch {radix} \"{node}\"\n{lines}\n"),
        });
    nodes.collect()
}

struct Simulator {
    process: Child,
    /// Holds the files, and names the socket.
    folder: TempDir,
}

impl Simulator {
    fn start(radix: usize) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("net"), fat_tree(radix)).unwrap();
        let process = Command::new("ibsim")
            .args(["--start", "--no-console", "--Switches=512", "net"])
            .env("IBSIM_SOCKNAME", folder.path())
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("ibsim-utils is needed");
        let this = Self { process, folder };
        let socket = format!("{}:ctl", this.folder.path().display());
        wait_until(|| {
            fs::read_to_string("/proc/net/unix")
                .unwrap()
                .contains(&socket)
        });
        this
    }

    fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new("ibsim-run");
        command
            .arg(program)
            .args(arguments.split(' '))
            .env("IBSIM_SOCKNAME", self.folder.path())
            .env("SIM_HOST", "host0")
            .envs([("OSM_CACHE_DIR", "."), ("OSM_TMP_DIR", ".")])
            .current_dir(&self.folder);
        command
    }

    fn tool(&self, program: &str, arguments: &str) -> String {
        let output = self.command(program, arguments).output().unwrap();
        assert!(output.status.success(), "{program}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn write_policy(&self, policy: &str) {
        fs::write(self.folder.path().join("policy"), policy).unwrap();
    }

    fn ports(&self, arguments: &str) -> Command {
        self.command(
            env!("CARGO_BIN_EXE_rthcactl"),
            &format!("ports {arguments}"),
        )
    }

    fn json(&self, arguments: &str) -> Value {
        let output = self.ports(arguments).arg("--json").output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// How many ports iblinkinfo shows at a width and a speed, such as `4X 5.0`.
    fn ports_at(&self, mode: &str) -> usize {
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        let pattern = format!("==( {mode} Gbps");
        self.tool("iblinkinfo", "--line")
            .lines()
            .filter(|line| words(line).contains(&pattern))
            .count()
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "timed out");
        thread::sleep(Duration::from_millis(100));
    }
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Slows a whole tree but for a few links, and returns the requests that it took for each port.
fn slow_down(radix: usize) -> f64 {
    let simulator = Simulator::start(radix);
    let ports = 3 * radix.pow(3) / 2;
    assert_eq!(simulator.ports_at("4X 10.0"), ports);
    simulator.write_policy(&format!(
        "default DDR\n{FIRST_SWITCH:#x}/1-2 SDR\n{:#x}/3 LinkWidth=1X",
        FIRST_SWITCH + 1
    ));

    let check = simulator.json("check policy");
    assert_eq!(
        (&check["ports"], &check["sets"]),
        (&ports.into(), &0.into())
    );
    assert_eq!(simulator.ports_at("4X 10.0"), ports);

    let first = simulator.json("apply policy");
    assert_eq!(
        first["entries"].as_array().unwrap().len(),
        check["entries"].as_array().unwrap().len()
    );
    assert_eq!(
        ["4X 2.5", "1X 5.0", "4X 5.0"].map(|mode| simulator.ports_at(mode)),
        [4, 2, ports - 6]
    );

    let second = simulator.json("apply policy");
    assert_eq!(second["sets"], 0, "{second}");
    (first["gets"].as_f64().unwrap() + first["sets"].as_f64().unwrap()) / ports as f64
}

#[test]
fn a_tree_of_1024_hosts_costs_as_much_for_each_port_as_one_of_128() {
    let (small, large) = (slow_down(8), slow_down(16));
    assert!(
        large <= small * 1.02,
        "{small} and {large} requests for each port"
    );
}

#[test]
fn it_works_beside_opensm() {
    let simulator = Simulator::start(4);
    simulator.tool("opensm", "--once --log_file opensm.log");
    simulator.write_policy(&format!(
        "{FIRST_SWITCH:#x}/2 DDR sl2vl=\"0,1,15\" vlarb_low=\"0:9,1:7\" vlarb_high=\"1:3\"\n0x0002c90300001234 SDR"
    ));
    let report = simulator.json("apply policy");
    let last = report["entries"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&last["kind"], &last["line"]),
        (&"missing".into(), &2.into())
    );
    assert_eq!(simulator.json("apply policy")["sets"], 0);

    assert_eq!(
        simulator
            .tool("iblinkinfo", "--line")
            .matches("Active")
            .count(),
        96
    );
    assert_eq!(
        simulator
            .tool("smpquery", "-D sl2vl 0,1 2")
            .matches("| 0| 1|15| 0|")
            .count(),
        5
    );
    let arbitration = simulator
        .tool("smpquery", "-D vlarb 0,1 2")
        .replace(' ', "");
    assert!(
        arbitration.contains("WEIGHT:|0x9|0x7|0x0|") && arbitration.contains("WEIGHT:|0x3|0x0|"),
        "{arbitration}"
    );

    let links = simulator.json("show");
    let links = links["links"].as_array().unwrap();
    assert_eq!(links.len(), 48);
    let slow: Vec<_> = links
        .iter()
        .filter(|link| link["ends"][0]["active"]["speeds"][0] == "DDR")
        .collect();
    assert_eq!(
        (slow.len(), &slow[0]["ends"][1]["description"]),
        (1, &"host1".into())
    );
}

#[test]
fn a_bad_or_missing_file_changes_nothing() {
    let simulator = Simulator::start(4);
    simulator.write_policy("default SDR\ndefault LinkWidth=5X");
    for (arguments, cause) in [
        ("apply policy", "policy: line 2: LinkWidth"),
        ("apply absent", "absent: No such file"),
        ("watch policy", "line 2"),
    ] {
        let output = simulator.ports(arguments).output().unwrap();
        assert!(
            output.status.code() == Some(1) && stderr(&output).contains(cause),
            "{output:?}"
        );
    }
    assert_eq!(simulator.ports_at("4X 10.0"), 96);
}

#[test]
fn watch_follows_the_file_and_remembers_across_a_restart() {
    struct Watch(Child);
    impl Drop for Watch {
        fn drop(&mut self) {
            let _ = self.0.kill();
            let _ = self.0.wait();
        }
    }

    let simulator = Simulator::start(4);
    let log = simulator.folder.path().join("log");
    let start = || {
        let mut command = simulator.ports("watch --interval 1h --state state policy");
        Watch(
            command
                .stdout(Stdio::null())
                .stderr(fs::File::create(&log).unwrap())
                .spawn()
                .unwrap(),
        )
    };
    let logged = |text| fs::read_to_string(&log).unwrap().matches(text).count();
    let slow_ports = || simulator.ports_at("4X 5.0");

    simulator.write_policy(&format!("{FIRST_SWITCH:#x}/1-3 DDR"));
    let watch = start();
    wait_until(|| slow_ports() == 6);
    simulator.write_policy("nonsense");
    wait_until(|| logged("line 1: 'nonsense' names no port") == 1);
    assert_eq!(slow_ports(), 6);

    simulator.write_policy(&format!("{FIRST_SWITCH:#x}/1-2 DDR"));
    wait_until(|| slow_ports() == 4);
    let process = rustix::process::Pid::from_child(&watch.0);
    rustix::process::kill_process(process, rustix::process::Signal::HUP).unwrap();
    wait_until(|| logged("read again") == 2);

    drop(watch);
    simulator.write_policy("");
    let _watch = start();
    wait_until(|| slow_ports() == 0);
}
