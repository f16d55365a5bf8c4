package sandbox

import (
	"strings"
	"testing"
)

func TestOnlyASealedRootPasses(t *testing.T) {
	const sealed = `1 0 254:0 /lab/root / rw,relatime - ext4 /dev/vda rw
2 1 0:1 / /usr rw,relatime - overlay overlay rw
3 1 254:0 /tools/nodeup /lab/nodeup ro,relatime - ext4 /dev/vda rw
4 1 0:2 /sys /proc/sys ro,relatime - proc proc rw
`
	if err := checkMounts(sealed); err != nil {
		t.Error(err)
	}
	for want, mountinfo := range map[string]string{
		"/lab/nodeup is a writable part of the host": strings.Replace(sealed, "nodeup ro", "nodeup rw", 1),
		"/usr is not an overlay":                     strings.Replace(sealed, "- overlay", "- tmpfs", 1),
		"/proc/sys is not read-only":                 strings.Replace(sealed, "sys ro", "sys rw", 1),
	} {
		if err := checkMounts(mountinfo); err == nil || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyRoutesWithinTheLabPass(t *testing.T) {
	const table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\neth0 000014AC 00000000 0001 0 0 0 0000FFFF\n"
	if err := checkRoutes(table); err != nil {
		t.Error(err)
	}
	for want, row := range map[string]string{
		"0.0.0.0/0":     "eth0 00000000 010014AC 0003 0 0 0 00000000\n",
		"172.20.0.0/14": "eth0 000014AC 010014AC 0003 0 0 0 0000FCFF\n",
	} {
		if err := checkRoutes(table + row); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a route to %s gave %v", want, err)
		}
	}
}
