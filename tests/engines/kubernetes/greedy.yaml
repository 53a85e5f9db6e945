apiVersion: v1
kind: Pod
metadata:
  name: greedy
spec:
  runtimeClassName: csbx
  nodeName: engine-host
  automountServiceAccountToken: false
  dnsPolicy: Default
  restartPolicy: Never
  containers:
    - name: greedy
      image: localhost/busybox:test
      imagePullPolicy: Never
      # containerd starts to watch for the event only once the container runs.
      command:
        - sh
        - -c
        - dd if=/dev/zero of=/dev/null bs=16M count=1 && echo fits && sleep 2 && exec dd if=/dev/zero of=/dev/null bs=200M count=1
      resources:
        limits: {memory: 48Mi}
