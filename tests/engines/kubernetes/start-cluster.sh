#!/bin/bash
# Starts a cluster of one node, on a host of ../../e2e/engine/host.sh's where containerd runs. Pods name their node,
# so there is no scheduler. The logs are in /run.
set -euo pipefail
[[ $(hostname) == engine-host ]] || { echo "start-cluster.sh: this is only for the tests' own host" >&2 && exit 1; }

# daemon COMMAND...
daemon() {
    setsid --fork "$@" </dev/null >"/run/$1.log" 2>&1
}

# The kubelet sets these tunables unless it finds them set, and they are the machine's.
protect_tunables() {
    local setting
    mount --bind /proc/sys/net /proc/sys/net
    mount --rbind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        echo "${setting#*=}" >"${setting//\//-}"
        mount --bind "${setting//\//-}" "/proc/sys/${setting%=*}"
    done
}

protect_tunables
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048
kubectl config set-cluster test --server https://192.0.2.1:6443 --certificate-authority "$PWD/certificates/apiserver.crt"
kubectl config set-credentials admin --token "$token"
kubectl config set-context test --cluster test --user admin
kubectl config use-context test

daemon etcd --data-dir /run/etcd
daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certificates --token-auth-file tokens.csv \
    --advertise-address 192.0.2.1 --service-cluster-ip-range 203.0.113.0/24 \
    --service-account-issuer https://127.0.0.1:6443 --service-account-key-file accounts.key \
    --service-account-signing-key-file accounts.key --disable-admission-plugins ServiceAccount \
    --kubelet-preferred-address-types InternalIP --watch-cache=false
until kubectl get --raw /readyz >/dev/null 2>&1; do
    sleep 1
done
daemon kubelet --config "$(dirname "$0")/kubelet.yaml" --kubeconfig .kube/config --node-ip 192.0.2.1
kubectl wait --timeout 100s --for create node/engine-host
kubectl wait --timeout 100s --for condition=Ready node/engine-host
