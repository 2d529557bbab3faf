//go:build e2e

package browser

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
)

var screenshots = flag.String("screenshots", "", "save each page in this folder, in light and dark")

// serve starts `snug ui` and returns the address that it prints.
func serve(t testing.TB, kubeconfig string, flags ...string) (string, *cluster.Process) {
	t.Helper()
	cmd := cluster.Command(t, "snug", append([]string{"ui", "--port=0", "--kubeconfig", kubeconfig}, flags...)...)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	process := cluster.Run(t, cmd)
	address, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(address), process
}

// A page is a browser's tab. Its methods wait for what they need, and fail the test.
type page struct {
	t   testing.TB
	ctx context.Context
}

func newBrowser(t testing.TB) *page {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		cluster.Unavailable(t, "needs chromium on the PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(cluster.Patience), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// The dashboard must need nothing from the internet.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)))
	return &page{t, ctx}
}

// in returns the same tab for a subtest.
func (p *page) in(t testing.TB) *page { return &page{t, p.ctx} }

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, cluster.Patience)
	defer cancel()
	require.NoError(p.t, chromedp.Do(ctx, steps...))
}

// open loads an address afresh, even if it differs from the last only after the #.
func (p *page) open(address string) {
	p.t.Helper()
	p.do(chromedp.Navigate("about:blank"), chromedp.Navigate(address))
}

func (p *page) click(selector string) { p.t.Helper(); p.do(chromedp.Click(chromedp.CSS(selector))) }
func (p *page) press(keys string)     { p.t.Helper(); p.do(chromedp.KeyEvent(keys)) }

func (p *page) write(selector, text string) {
	p.t.Helper()
	p.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func evaluate[T any](p *page, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	require.NoError(p.t, err)
	return value
}

func (p *page) count(selector string) int {
	p.t.Helper()
	return evaluate[int](p, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// shows waits until the elements have each of the texts.
func (p *page) shows(selector string, texts ...string) {
	p.t.Helper()
	require.NoError(p.t, cluster.Await(p.ctx, func(context.Context) error {
		shown := evaluate[string](p, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent).join('\\n')", selector))
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("%s lacks %q in %q; the page says %q", selector, text, shown, evaluate[string](p, "document.body.innerText.slice(0, 2000)"))
			}
		}
		return nil
	}))
}

// tabTo presses Tab until an element has the focus.
func (p *page) tabTo(selector string) {
	p.t.Helper()
	for range 40 {
		if p.press("\t"); evaluate[bool](p, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return
		}
	}
	require.FailNow(p.t, "Tab does not reach "+selector)
}

// look checks for what a failed calculation leaves in a page, and saves it if asked to.
func (p *page) look(name string) {
	p.t.Helper()
	require.Empty(p.t, evaluate[string](p, `document.body.outerHTML.match(/.{0,80}(NaN|undefined|Infinity|\[object|Invalid Date)/)?.[0] ?? ''`))
	if *screenshots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		evaluate[string](p, fmt.Sprintf("document.documentElement.style.colorScheme = %q", scheme))
		image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		require.NoError(p.t, err)
		require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), image, 0o644))
	}
}
