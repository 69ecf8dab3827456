//! What can go wrong, and what the user can do about it.

use std::io;
use std::path::Path;
use std::time::Duration;

use xelift_device::{Fault, FaultKind};

use crate::{Errno, KernelDriver};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

const REPORT: &str = "run `xelift selftest`, and attach its report and the end of `dmesg` to a bug";
const SUPPORTED: &str = "xelift runs on Arc A-series and B-series GPUs and on Lunar Lake; \
                         `--device sim` needs no GPU";

fn fault(kind: FaultKind, problem: &str, help: &str) -> Fault {
    Fault::new(kind, format!("{problem}; {help}"))
}

pub(crate) fn no_gpu(index: usize, count: usize) -> Fault {
    if count > 0 {
        let problem = format!("there is no GPU {index}");
        return fault(FaultKind::Unavailable, &problem, "`xelift devices` lists the GPUs");
    }
    let help = "check that `lspci -k` shows one with the driver `xe` or `i915`, \
                or use `--device sim`";
    fault(FaultKind::Unavailable, "Linux shows no Intel GPU", help)
}

pub(crate) fn cannot_open(path: &Path, error: &io::Error) -> Fault {
    let help = match error.kind() {
        io::ErrorKind::PermissionDenied => {
            "join the group `render` with `sudo usermod -aG render $USER`, and log in again"
        }
        io::ErrorKind::NotFound => "in a container, pass the GPU in with `--device /dev/dri`",
        _ => "see the end of `dmesg` for the driver's reason",
    };
    fault(FaultKind::Unavailable, &format!("cannot open `{}`: {error}", path.display()), help)
}

pub(crate) fn unsupported_gpu(problem: &str) -> Fault {
    fault(FaultKind::Unavailable, problem, SUPPORTED)
}

/// The kernel's answer lacks something that every supported GPU has.
pub(crate) fn missing(what: &str) -> Fault {
    fault(FaultKind::Unavailable, &format!("the kernel driver reports no {what}"), REPORT)
}

pub(crate) fn out_of_memory(problem: &str) -> Fault {
    let help = "close other programs that use the GPU, or make the scene smaller";
    fault(FaultKind::OutOfMemory, problem, help)
}

pub(crate) fn failed_call(name: &str, errno: Errno, cause: Option<Fault>) -> Fault {
    let problem = format!("the kernel refused `{name}`: {errno}{}", because(cause));
    match errno {
        Errno::NOMEM | Errno::NOSPC | Errno::TOOBIG => out_of_memory(&problem),
        Errno::PERM | Errno::ACCES => {
            let help = "allow this process to use `/dev/dri` in its sandbox or security policy";
            fault(FaultKind::Unavailable, &problem, help)
        }
        Errno::CANCELED | Errno::IO | Errno::NODEV => lost(&problem),
        _ => fault(
            FaultKind::Unavailable,
            &problem,
            &format!("use Linux 6.12 or later, or {REPORT}"),
        ),
    }
}

pub(crate) fn lost(problem: &str) -> Fault {
    let help = "the GPU was reset or removed, or the queue is banned, so open the device again";
    fault(FaultKind::DeviceLost, problem, help)
}

/// `waited` is the time limit, if that is what ended the wait.
pub(crate) fn hang(driver: KernelDriver, waited: Option<Duration>, cause: Option<Fault>) -> Fault {
    let problem = match waited {
        Some(limit) => format!("the GPU did not end a batch within {limit:?}"),
        None => "the GPU did not reach the end of a batch".to_owned(),
    };
    let dump = match driver {
        KernelDriver::Xe => "/sys/class/drm/card*/device/devcoredump/data",
        KernelDriver::I915 => "/sys/class/drm/card*/error",
    };
    let help = format!(
        "`--device sim` finds an endless loop or a bad access in the shaders. \
         If they pass there, save `{dump}`, {REPORT}"
    );
    fault(FaultKind::Hang, &(problem + &because(cause)), &help)
}

fn because(cause: Option<Fault>) -> String {
    cause.map_or(String::new(), |cause| format!(" ({})", cause.to_string().replace("\n ", ",")))
}
