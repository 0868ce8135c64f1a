# The makers' own releases: the last resort of scripts/tools, for Linux and macOS on amd64 and arm64.
# shellcheck shell=bash disable=SC2154

os=$(uname -s | tr '[:upper:]' '[:lower:]')
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

download() { curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 "$@"; }

# digest BITS FILE
digest() {
  if command -v "sha$1sum" >/dev/null; then "sha$1sum" <"$2"; else shasum -a "$1" <"$2"; fi | cut -d ' ' -f 1
}

# unpack_release URL BITS SUMS: SUMS is the file's SHA digest, or the URL of a list that holds it.
unpack_release() {
  local file=${1##*/} sums=$3 actual
  [[ $sums != https://* ]] || sums=$(download "$sums")
  download --output "$file" "$1"
  actual=$(digest "$2" "$file")
  [[ $sums == *"$actual"* ]] || fail "$1 does not match its checksum, so it was discarded"
  case $file in
    *.tar.gz) tar -xzf "$file" --no-same-owner; rm "$file" ;;
    *.zip) unzip -q "$file"; rm "$file" ;;
    *) chmod +x "$file" ;;
  esac
}

# release ID PATH URL BITS SUMS: offers PATH within the release.
release() {
  package "release-$1" unpack_release "$3" "$4" "$5"
  offer "$package/$2"
}

release_etcd() {
  local base=https://github.com/etcd-io/etcd/releases/download/v$1 arch=$arch format=tar.gz
  if [[ $os == darwin ]]; then
    format=zip
    # 3.4 has no build for Apple silicon; Rosetta runs this one.
    [[ $1 != 3.4.* ]] || arch=amd64
  fi
  local folder=etcd-v$1-$os-$arch
  release "$folder" "$folder/$program" "$base/$folder.$format" 256 "$base/SHA256SUMS"
}

release_kubernetes() {
  local url=https://dl.k8s.io/release/v$1/bin/$os/$arch/$program
  if [[ $os == linux || $program == kubectl ]]; then
    release "$program-$1" "$program" "$url" 256 "$url.sha256"
  elif [[ $name == kube-apiserver ]]; then
    # Kubernetes releases its servers for Linux only; its controller-tools project builds this one.
    local project=kubernetes-sigs/controller-tools tag=envtest-v1.34.1
    release "$tag" controller-tools/envtest/kube-apiserver \
      "https://github.com/$project/releases/download/$tag/$tag-$os-$arch.tar.gz" \
      512 "https://raw.githubusercontent.com/$project/HEAD/envtest-releases.yaml"
  else
    fail "Kubernetes releases $program for Linux only"
  fi
}

release_grpcurl() {
  local base=https://github.com/fullstorydev/grpcurl/releases/download/v$1/grpcurl_$1
  release "grpcurl-$1" grpcurl "${base}_${os/darwin/osx}_${arch/amd64/x86_64}.tar.gz" 256 "${base}_checksums.txt"
}

release_helm() {
  local url=https://get.helm.sh/helm-v$1-$os-$arch.tar.gz
  release "helm-$1" "$os-$arch/helm" "$url" 256 "$url.sha256sum"
}

release_prometheus() {
  local base=https://github.com/prometheus/prometheus/releases/download/v$1 folder=prometheus-$1.$os-$arch
  release "$folder" "$folder/$program" "$base/$folder.tar.gz" 256 "$base/sha256sums.txt"
}

# protobuf publishes no list of checksums, so they are kept here.
release_protoc() {
  local version=29.3 platform sum
  case $os-$arch in
    linux-amd64) platform=linux-x86_64 sum=3e866620c5be27664f3d2fa2d656b5f3e09b5152b42f1bedbf427b333e90021a ;;
    linux-arm64) platform=linux-aarch_64 sum=6427349140e01f06e049e707a58709a4f221ae73ab9a0425bc4a00c8d0e1ab32 ;;
    darwin-amd64) platform=osx-x86_64 sum=9a788036d8f9854f7b03c305df4777cf0e54e5b081e25bf15252da87e0e90875 ;;
    darwin-arm64) platform=osx-aarch_64 sum=2b8a3403cd097f95f3ba656e14b76c732b6b26d7f183330b11e36ef2bc028765 ;;
    *) fail "protoc has no release for $os on $arch" ;;
  esac
  release "protoc-$version" bin/protoc \
    "https://github.com/protocolbuffers/protobuf/releases/download/v$version/protoc-$version-$platform.zip" 256 "$sum"
}
