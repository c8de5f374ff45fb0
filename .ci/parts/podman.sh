# Podman and a shell to make an image of, for the tests of containers. runc, because crun refuses hybrid cgroups.
# Tests of sandboxes put curl in an image, and get a terminal from `script`.
apt_install podman runc busybox-static iptables iproute2 curl bsdutils
