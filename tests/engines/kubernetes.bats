#!/usr/bin/env bats
# Kubernetes, set up with the files in contrib. The tests share one pod, which the last one deletes.
# shellcheck disable=SC2016 # the scripts are for the guest's shell

load ../e2e/helpers
load ../e2e/engine

FIXTURES=$BATS_TEST_DIRNAME/kubernetes

setup_file() {
    start_host
    link_programs "$("$BATS_TEST_DIRNAME/fetch-programs" kubernetes)"
    cat "$FIXTURES/containerd.toml" "$REPOSITORY/contrib/containerd.toml" | for_runtime |
        write_on_host /etc/containerd/config.toml
    write_on_host /etc/cni/net.d/pods.conflist <"$FIXTURES/network.conflist"
    start_containerd
    import_image "$IMAGE"
    import_image localhost/pause:test --change 'CMD ["sleep", "3600"]'
    podman save --quiet --multi-image-archive "$IMAGE" localhost/pause:test | on_host ctr -n k8s.io images import -

    on_host "$FIXTURES/start-cluster.sh" || fail "$(on_host tail /run/{etcd,kube-apiserver,kubelet}.log)"
    kubectl apply -f "$REPOSITORY/contrib/runtime-class.yaml" -f "$FIXTURES/pod.yaml"
    wait_for pair condition=Ready
}

teardown_file() {
    stop_host
}

kubectl() {
    on_host kubectl "$@"
}

# wait_for POD CONDITION
wait_for() {
    kubectl wait --timeout 100s --for "$2" "pod/$1" || fail "$(kubectl describe "pod/$1")"
}

# inside CONTAINER COMMAND...
inside() {
    kubectl exec pair -c "$1" -- "${@:2}"
}

@test "a pod of the runtime class becomes Ready, by an HTTP probe and an exec probe" {
    assert_runtime inside public
    assert_runtime inside private
    capture kubectl get pod pair -o 'jsonpath={.status.containerStatuses[*].ready} {..restartCount}'
    assert_output "true true 0 0 0"
}

@test "a pod's containers talk over localhost, and the node reaches the pod's address" {
    capture inside public wget -q -O - http://127.0.0.1:8080/
    assert_output private
    capture inside private wget -q -O - http://localhost/
    assert_output public
    capture fetch "$(kubectl get pod pair -o 'jsonpath={.status.podIP}'):80"
    assert_output public
}

@test "kubectl logs and exec, with input, a status and a terminal" {
    capture kubectl logs pair -c public
    assert_output serving
    run --separate-stderr kubectl exec -i pair -c private -- sh -c 'echo $(cat) $(id -u) $(hostname); exit 5' <<<input
    assert_status 5
    [[ $output == "input 1000 pair" ]]
    capture on_host python3 "$REPOSITORY/tests/e2e/engine/resize.py" kubectl exec -it pair -c public -- sh
    assert_output "status 7"
}

@test "kubectl port-forward reaches a server on the pod's loopback" {
    start_daemon forward kubectl port-forward pair 9090:8080
    eventually on_host grep -q Forwarding /run/forward.log
    capture fetch 127.0.0.1:9090
    assert_output private
}

@test "a pod's annotation tightens its policy" {
    only_for_csbx
    assert_guarded inside public
}

@test "a pod's timeout ends its container, and not its pause container" {
    only_for_csbx
    kubectl apply -f "$FIXTURES/confined.yaml"
    wait_for confined 'jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=124'
    capture kubectl get events --field-selector involvedObject.name=confined -o 'jsonpath={..reason}'
    assert_contains "$output" Started
    [[ $output != *Sandbox* ]] || fail "the pod's sandbox was made anew: $output"
    kubectl delete pod confined --wait=false
}

@test "a container that passes its memory limit is OOMKilled" {
    kubectl apply -f "$FIXTURES/greedy.yaml"
    wait_for greedy 'jsonpath={.status.phase}=Failed'
    capture kubectl get pod greedy -o 'jsonpath={..terminated.reason} {..terminated.exitCode}'
    assert_output "OOMKilled 137"
    prints fits kubectl logs greedy
}

has_no_pod_left() {
    [[ -z $(on_host ctr -n k8s.io task list --quiet; on_host find /sys/fs/cgroup -path '*/kubepods/*pod*') ]]
}

@test "deleting the pods leaves no process, state or cgroup" {
    kubectl delete pods --all --timeout 100s
    eventually has_no_pod_left
    capture on_host find /run/containerd/csbx/k8s.io -mindepth 1
    assert_output ""
    run -1 on_host pgrep 'csbx|httpd|sleep'
}
