#!/bin/sh
# Installs packages with the system's package manager. For the Makefile and CI.
set -eu
package=$*
if [ "$package" = bubblewrap ] && command -v bwrap >/dev/null; then exit 0; fi
has() { command -v "$1" >/dev/null; }

if [ "$(id -u)" = 0 ]; then
    as_root=
elif has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && echo "Installing $package needs root." && sudo -v; }; }; then
    as_root=sudo
elif [ "$package" = bubblewrap ] && has apt-get; then
    # bubblewrap is one file and needs no privileges, so it can live in the checkout.
    echo "Without root, unpacking bubblewrap into .tools"
    mkdir -p .tools/lists/partial && cd .tools
    own_lists() { apt-get -qq -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
    own_lists update 2>/dev/null || true
    own_lists download bubblewrap
    dpkg-deb -x bubblewrap_*.deb .
    rm -rf lists ./*.deb ./*.bin
    exit 0
else
    echo "Installing $package needs root. Ask an administrator to install it, and run make again." >&2
    exit 1
fi

echo "Installing $package"
if has apt-get; then
    $as_root apt-get -qq update && $as_root apt-get -qq install -y "$@"
elif has dnf; then
    $as_root dnf install -y "$@"
elif has pacman; then
    $as_root pacman -S --noconfirm "$@"
elif has zypper; then
    $as_root zypper --non-interactive install "$@"
else
    echo "Found no package manager that this script knows. Install $package (Linux only), and run make again." >&2
    exit 1
fi
