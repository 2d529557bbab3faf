# Runs once at boot, before containerd.
modprobe -a virtio_net overlay br_netfilter veth nf_conntrack
sysctl -q net.ipv4.ip_forward=1 vm.oom_dump_tasks=0
ip address add {{.Address}}/24 dev eth0
ip link set eth0 up
ip route add default via {{.Host}}

echo 'nameserver {{.Host}}' >/etc/resolv.conf
install -D /etc/lab/containerd.toml /etc/containerd/config.toml
install -D /etc/lab/pods.conf /etc/cni/net.d/pods.conf
for volume in $(seq {{.Volumes}}); do mkdir -p /var/lib/volumes/$volume; done

run() { systemd-run --no-block --unit "$1" -p After=containerd.service -p Restart=always -p StandardOutput=journal+console "$@"; }
run kube-proxy --kubeconfig /etc/lab/kubeconfig --hostname-override {{.Name}} --conntrack-max-per-core 0 --iptables-sync-period 10m
run kubelet --kubeconfig /etc/lab/kubeconfig --hostname-override {{.Name}} --node-ip {{.Address}} \
  --config /etc/lab/kubelet.yaml --housekeeping-interval 50s
