"""Files like those in which Linux tells a process its memory limits."""

NAMES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_", "9223372036854771712"),
    2: ("memory.max", "memory.current", "", "max"),
}


def fake_proc(folder, *, limit, used, cached=0, version=2, available=1 << 40, mounted="/"):
    """A folder for `limits.PROC`. The limit is on the parent of the process's own group."""
    limit_file, usage_file, prefix, unlimited = NAMES[version]
    proc, top = folder / "proc", folder / "control groups"
    pod = top / "pod" if mounted == "/" else top
    for group, text in ((pod, str(limit or unlimited)), (pod / "job", unlimited)):
        group.mkdir(parents=True, exist_ok=True)
        (group / limit_file).write_text(f"{text}\n")
        (group / usage_file).write_text(f"{used}\n")
        (group / "memory.stat").write_text(f"anon 1\n{prefix}inactive_file {cached}\n")
    (proc / "self").mkdir(parents=True, exist_ok=True)
    (proc / "meminfo").write_text(f"MemFree:  1 kB\nMemAvailable:  {available // 1024} kB\n")
    entry, kind = (
        ("4:memory", "cgroup cgroup rw,memory") if version == 1 else ("0:", "cgroup2 x rw")
    )
    (proc / "self" / "cgroup").write_text(f"3:cpu,cpuacct:/other\n{entry}:/pod/job\n")
    point = str(top).replace(" ", r"\040")
    mounts = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {mounted} {point} rw shared:4 - {kind}\n"
    (proc / "self" / "mountinfo").write_text(mounts)
    return str(proc)
