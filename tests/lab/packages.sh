# shellcheck shell=bash
# Installs what a script needs, unless it is there already. Source it.

readonly TOOLS=${LAB_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/k8s-lab/tools}
export PATH=$TOOLS/bin:$PATH

debian() { # debian PACKAGE...
  local installed
  installed=$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) || true
  ((installed < $#)) || return 0
  echo "installing from Debian: $*" >&2
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

conda_forge() { # conda_forge PACKAGE[=VERSION]...
  conda_forge_into "$TOOLS" "$@"
}

conda_forge_into() { # conda_forge_into FOLDER PACKAGE[=VERSION]...
  local folder=$1 package missing=() verb=create
  for package in "${@:2}"; do
    compgen -G "$folder/conda-meta/${package/=/-}-[0-9a-z]*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "installing from conda-forge: ${missing[*]}" >&2
  [[ ! -d $folder/conda-meta ]] || verb=install
  micromamba "$verb" -y -q -p "$folder" -c conda-forge "${missing[@]}" >/dev/null
}
