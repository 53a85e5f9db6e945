# Lets a pod ask for csbx with "runtimeClassName: csbx". The handler is the one in containerd.toml.
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: csbx
handler: csbx
