# schemathesis makes up requests from /openapi.json.
[ -x "$TOOLS/schemathesis/bin/schemathesis" ] || {
  python3 -m venv "$TOOLS/schemathesis" && "$TOOLS/schemathesis/bin/pip" install -q 'schemathesis==4.32.5'
}
apt_install iproute2
export SCHEMATHESIS=$TOOLS/schemathesis/bin/schemathesis
