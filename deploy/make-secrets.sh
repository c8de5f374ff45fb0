#!/bin/sh
# Makes the certificates and passwords of a new cluster.
#
#   make-secrets.sh FOLDER NAME NAME NAME
#
# The names are the three brokers', as workers and the other brokers reach them.
set -eu

[ $# -eq 4 ] || { echo "usage: $0 FOLDER NAME NAME NAME" >&2; exit 2; }
folder=$1
shift
for name; do
  case $name in '' | *[!A-Za-z0-9.-]*) echo "$0: '$name' is not a host name" >&2; exit 2 ;; esac
done
[ ! -e "$folder" ] || { echo "$0: $folder exists, and a cluster may be using what is in it" >&2; exit 1; }

# The folder keeps others out. The files in it are readable, for containers that mount them as another user.
umask 022
mkdir -m 700 "$folder"
cd "$folder"
mkdir tls

certificate() {
  said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1825 "$@" 2>&1) ||
    { echo "$said" >&2; exit 1; }
}
certificate -subj "/CN=weir brokers' authority" -keyout ca.key -out tls/ca.crt
certificate -subj "/CN=weir broker" -keyout tls/tls.key -out tls/tls.crt -CA tls/ca.crt -CAkey ca.key \
  -addext "subjectAltName=DNS:$1,DNS:$2,DNS:$3" -addext basicConstraints=critical,CA:FALSE \
  -addext extendedKeyUsage=serverAuth,clientAuth
chmod 644 tls/tls.key

password() { echo "p$(openssl rand -hex 24)"; }
private=$(password) public=$(password) operator=$(password)
# Some clients take credentials from each URL for that broker alone.
urls() { echo "tls://$1@$2:4222,tls://$1@$3:4222,tls://$1@$4:4222"; }

cat >nats.env <<END
NATS_ROUTES=[nats://$1:6222,nats://$2:6222,nats://$3:6222]
NATS_PRIVATE_PASSWORD=$private
NATS_PUBLIC_PASSWORD=$public
NATS_OPERATOR_PASSWORD=$operator
NATS_SYSTEM_PASSWORD=$(password)
END
cat >weir.env <<END
WEIR_NATS=$(urls "weir-private:$private" "$@")
WEIR_NATS_PUBLIC=$(urls "weir-public:$public" "$@")
WEIR_ADMIN_KEY=weir_$(openssl rand -hex 24)
END
urls "operator:$operator" "$@" >operator.url
