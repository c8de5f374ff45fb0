# OpenSandbox's own models check the requests that weir sends it. They need only pydantic, of all that the server does.
"$TOOLS/opensandbox/bin/python" -c 'import opensandbox_server.api.schema' 2>/dev/null || {
  python3 -m venv "$TOOLS/opensandbox" &&
    "$TOOLS/opensandbox/bin/pip" install -q pydantic &&
    "$TOOLS/opensandbox/bin/pip" install -q --no-deps opensandbox-server==1.3.1
}
export OPENSANDBOX_PYTHON=$TOOLS/opensandbox/bin/python
