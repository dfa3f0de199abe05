#!/bin/sh
# Install those of the named programs that are missing, or say how to.
set -eu
PATH="$PATH:/usr/sbin:/sbin"

installed() {
    case $1 in
    postgresql)
        for directory in /usr/lib/postgresql/* /usr/pgsql-* /opt/homebrew/opt/postgresql* /usr/local/opt/postgresql*; do
            [ -x "$directory/bin/initdb" ] && return
        done
        command -v initdb
        ;;
    *) command -v "$1" ;;
    esac >/dev/null
}

missing=
for package in "$@"; do
    installed "$package" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if ! command -v apt-get >/dev/null || ! $sudo true; then
    echo "These programs are needed and could not be installed with apt-get:$missing" >&2
    echo "Install them with your package manager, put them on PATH, and try again." >&2
    exit 1
fi

echo "Installing:$missing"
$sudo apt-get update -qq

# Debian starts a server as soon as it is installed, and RabbitMQ's would listen on every interface. The tests start
# their own, so services are forbidden meanwhile, unless the machine already has a policy.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ] && [ ! -L $policy ]; then
    trap '$sudo rm -f $policy' EXIT
    trap 'exit 1' HUP INT TERM
    printf '#!/bin/sh\nexit 101\n' | $sudo tee $policy >/dev/null
    $sudo chmod +x $policy
fi
command -v epmd >/dev/null && had_erlang=yes || had_erlang=

# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >/dev/null

# Nor may RabbitMQ, or the port mapper that came with it, start at the next boot.
case $missing in *rabbitmq-server*)
    units=rabbitmq-server.service
    [ -n "$had_erlang" ] || units="$units epmd.socket epmd.service"
    $sudo update-rc.d rabbitmq-server disable
    # shellcheck disable=SC2086
    ! command -v systemctl >/dev/null || $sudo systemctl disable --quiet $units
    ;;
esac
