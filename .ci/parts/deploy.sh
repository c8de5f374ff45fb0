# What checks the files in deploy/, and what the fault run builds its network with.
[ -x "$TOOLS/deploy/bin/helm" ] ||
  micromamba create -y -q -p "$TOOLS/deploy" -c conda-forge kubernetes-helm docker-compose
apt_install systemd openssl iproute2 util-linux mount
export PATH=$PATH:$TOOLS/deploy/bin
