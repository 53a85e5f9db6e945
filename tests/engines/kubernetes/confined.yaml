apiVersion: v1
kind: Pod
metadata:
  name: confined
  annotations:
    csbx.timeout: 2s
spec:
  runtimeClassName: csbx
  nodeName: engine-host
  automountServiceAccountToken: false
  dnsPolicy: Default
  restartPolicy: Always
  containers:
    - name: endless
      image: localhost/busybox:test
      imagePullPolicy: Never
      command: [busybox, sleep, "600"]
