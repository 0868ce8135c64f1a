# The package managers that scripts/tools can fetch from. Each source offers the program that it
# found, or fails. It runs in a subshell, and sees $cache, $scratch and $program.
# shellcheck shell=bash disable=SC2154

# package ID FILL...: sets $package to the folder that FILL has filled, now or on an earlier run.
# Each attempt has a new folder, and ID is linked to it last. So one that was interrupted is never
# taken for whole, runs can overlap, and nothing is moved, which conda and Python would not survive.
package() {
  local id=${1//[^A-Za-z0-9.]/-}
  shift
  package=$cache/packages/$id
  [[ ! -d $package ]] || return 0
  say "fetching $id"
  attempt=$(mktemp -d "$package.XXXXXX")
  trap 'rm -rf "$attempt"' EXIT
  (cd "$attempt" || exit; "$@")
  trap - EXIT
  ln -sfn "$attempt" "$package"
}

# unpack_debian SUITE PACKAGE...: from the mirror that apt uses, with private lists and no hooks.
unpack_debian() {
  local suite=$1 state=$scratch/apt-$1 archive
  shift
  local apt=(apt-get -qq -c "$state/apt.conf")
  if [[ ! -f $state/updated ]]; then
    mkdir -p "$state"/{lists/partial,cache/archives/partial,none}
    echo "deb [signed-by=$keyring] $mirror $suite main" >"$state/sources.list"
    cat >"$state/apt.conf" <<EOF
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
Acquire::Languages "none";
APT::Sandbox::User "$(id -un)";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/none";
Dir::State::Lists "$state/lists";
Dir::State::status "/dev/null";
Dir::Cache "$state/cache";
EOF
    "${apt[@]}" update
    touch "$state/updated"
  fi
  "${apt[@]}" download "$@"
  for archive in ./*.deb; do
    dpkg-deb --extract "$archive" .
    rm "$archive"
  done
}

# debian_package SUITE PACKAGE...: fails quietly where apt does not point at Debian.
debian_package() {
  local keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror
  command -v apt-get >/dev/null
  test -f "$keyring"
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -E '/debian/?$' | sed -n 1p)
  package "debian-$1-$2" unpack_debian "$@"
}

debian() {
  debian_package "$@"
  offer "$package/usr/bin/$program"
}

# Debian's protoc needs libraries of its own.
debian_protoc() {
  local libraries
  debian_package bookworm protobuf-compiler libprotoc32 libprotobuf32 libprotobuf-dev
  libraries=("$package"/usr/lib/*-linux-*)
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' \
    "${libraries[0]}" "$package/usr/bin/protoc" >"$package/protoc"
  chmod +x "$package/protoc"
  offer "$package/protoc"
}

# So does buildah. It runs itself again with no variables, so their folders go into the binary.
debian_buildah() {
  local libraries
  debian_package bookworm buildah libdevmapper1.02.1 libgpgme11 libassuan0 libseccomp2 patchelf
  libraries=("$package"/usr/lib/*-linux-* "$package"/lib/*-linux-*)
  "$package/usr/bin/patchelf" --force-rpath --set-rpath "${libraries[0]}:${libraries[1]}" \
    --output "$package/buildah" "$package/usr/bin/buildah"
  offer "$package/buildah"
}

create_environment() {
  "$1" create --yes --quiet --prefix "$PWD/env" --override-channels --channel conda-forge "$2" >/dev/null
}

conda_forge() {
  local client
  client=$(command -v micromamba || command -v mamba || command -v conda)
  package "conda-$1" create_environment "$client" "$1"
  offer "$package/env/bin/$program"
}

create_venv() {
  python3 -m venv env
  env/bin/pip install --quiet --disable-pip-version-check "$1"
}

pypi() {
  command -v python3 >/dev/null
  package "pypi-$1" create_venv "$1"
  offer "$package/env/bin/$program"
}

# python_with REQUIREMENT: an interpreter that has it. Through a mere link, Python would not find it.
python_with() {
  command -v python3 >/dev/null
  package "pypi-$1" create_venv "$1"
  printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$package/env/bin/python" >"$package/python"
  chmod +x "$package/python"
  offer "$package/python"
}
