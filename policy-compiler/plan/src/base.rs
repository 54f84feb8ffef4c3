//! The part of the file system that every sandbox has, whatever its policy.

/// Shown read-only where the host has them. One that is a link stays a link.
pub const SYSTEM_FOLDERS: &[&str] = &["/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/sbin", "/usr"];

/// Where runtimes count processors and read their topology.
pub const PROCESSOR_FOLDER: &str = "/sys/devices/system/cpu";

/// Where the sandbox's own control groups are shown, read-only.
pub const CGROUP_FOLDER: &str = "/sys/fs/cgroup";

/// The host's devices that hold no one's data. `tty` is the opener's own terminal.
pub const DEVICES: &[&str] = &["full", "null", "random", "tty", "urandom", "zero"];

/// Private and writable. They share one size limit.
pub const SCRATCH_FOLDERS: &[&str] = &["/tmp", "/dev/shm"];

/// Holds the files that Maia writes for the sandbox to read.
pub const OWN_FOLDER: &str = "/.maia";

/// The sandbox has its own, so the host's cannot be granted.
pub const RESERVED_FOLDERS: &[&str] = &["/dev", "/proc", "/sys", OWN_FOLDER];

/// Says what the sandbox may do, and what it was just refused.
pub const SUMMARY_FILE: &str = "/.maia/summary.txt";
