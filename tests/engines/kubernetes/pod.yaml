apiVersion: v1
kind: Pod
metadata:
  name: pair
  annotations:
    csbx.deny-path: /etc/group
spec:
  runtimeClassName: csbx
  nodeName: engine-host
  automountServiceAccountToken: false
  dnsPolicy: Default
  securityContext:
    seccompProfile: {type: RuntimeDefault}
  volumes:
    - {name: pages, emptyDir: {}}
  initContainers:
    - name: prepare
      image: localhost/busybox:test
      imagePullPolicy: Never
      command: [sh, -c, "cd /pages; for name in public private; do mkdir $name; echo $name >$name/index.html; done"]
      volumeMounts: [{name: pages, mountPath: /pages}]
  containers:
    - name: public
      image: localhost/busybox:test
      imagePullPolicy: Never
      command: [sh, -c, "trap exit TERM; httpd -p 80 -h /pages/public; echo serving; sleep 600 & wait"]
      volumeMounts: [{name: pages, mountPath: /pages, readOnly: true}]
      readinessProbe:
        httpGet: {port: 80}
        periodSeconds: 1
        timeoutSeconds: 10
    - name: private
      image: localhost/busybox:test
      imagePullPolicy: Never
      command: [sh, -c, "trap exit TERM; httpd -p 127.0.0.1:8080 -h /pages/private; sleep 600 & wait"]
      volumeMounts: [{name: pages, mountPath: /pages, readOnly: true}]
      securityContext:
        runAsUser: 1000
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      readinessProbe:
        exec: {command: [wget, -q, -O, /dev/null, "http://127.0.0.1:8080/"]}
        periodSeconds: 1
        timeoutSeconds: 10
