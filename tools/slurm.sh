#!/bin/sh
# Install Slurm 24.11 for the tests. It needs a newer glibc than Debian 12 has, so it gets a Debian 13 root.
set -eu
root="$(dirname "$0")/../.tools/debian-13"
[ -d "$root" ] && exit
if [ "$(id -u)" != 0 ] || ! command -v debootstrap >/dev/null; then
    echo "Slurm 24.11 needs root, and debootstrap: apt-get install debootstrap" >&2
    exit 1
fi

# The mirror that apt uses. With none, debootstrap uses its own default.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | head -n 1)
rm -rf "$root.partial"
mkdir -p "$root.partial"
# The tests use only /usr, so the packages are unpacked and never configured.
debootstrap --download-only --variant=minbase --include=slurmctld,slurmd,slurm-client \
    trixie "$root.partial" ${mirror:+"$mirror"} >/dev/null
printf '%s\n' "$root.partial"/var/cache/apt/archives/*.deb | xargs -I '{}' dpkg-deb --extract '{}' "$root.partial"
rm -r "$root.partial/var"
for daemon in slurmctld slurmd slurmstepd; do  # what update-alternatives would have done
    ln -s "$daemon-wlm" "$root.partial/usr/sbin/$daemon"
done
mv "$root.partial" "$root"
