# rotel is a real OTLP receiver. Debian's Prometheus is only unpacked, since installing it would start a service.
apt_install openssl
[ -x "$TOOLS/rotel/bin/pip" ] || python3 -m venv "$TOOLS/rotel"
"$TOOLS/rotel/bin/pip" install -q 'rotel==0.0.1a15'
ROTEL=$(echo "$TOOLS"/rotel/lib/python3*/site-packages/rotel/rotel-agent)
[ -x "$TOOLS/prom/root/usr/bin/promtool" ] || (
  mkdir -p "$TOOLS/prom" && cd "$TOOLS/prom"
  apt-get update -qq && apt-get download -qq prometheus && dpkg-deb -x prometheus_*.deb root
)
export ROTEL PROMTOOL=$TOOLS/prom/root/usr/bin/promtool
