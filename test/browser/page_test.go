//go:build e2e

package browser

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/snug-dev/snug/test/cluster"
)

var screenshots = flag.String("screenshots", "", "save each page in this folder: at several widths, and in the dark theme")

// A laptop's screen, a narrow window on it, and a phone's.
const wide, narrow, phone, height = 1366, 1024, 390, 768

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
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(wide, height)))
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

func (p *page) text(selector string) string {
	p.t.Helper()
	return evaluate[string](p, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent).join('\\n')", selector))
}

// replace types over what an input has.
func (p *page) replace(selector, text string) {
	p.t.Helper()
	evaluate[bool](p, fmt.Sprintf("(e => (e.focus(), e.select(), true))(document.querySelector(%q))", selector))
	p.press(kb.Backspace + text)
	p.holds("!document.querySelector('[aria-busy]')")
}

// choose picks a value from the menu with that label, once it is offered.
func (p *page) choose(label, value string) {
	p.t.Helper()
	menu := fmt.Sprintf(`document.querySelector('select[aria-label=%q]')`, label)
	p.holds(fmt.Sprintf("[...%s?.options ?? []].some(option => option.value === %q)", menu, value))
	evaluate[bool](p, fmt.Sprintf("(menu => (menu.value = %q, menu.dispatchEvent(new Event('change'))))(%s)", value, menu))
}

// holds waits until an expression is true.
func (p *page) holds(expression string) {
	p.t.Helper()
	require.NoError(p.t, cluster.Await(p.ctx, func(context.Context) error {
		if !evaluate[bool](p, "!!("+expression+")") {
			return errors.New("it is not so that " + expression)
		}
		return nil
	}))
}

func (p *page) count(selector string) int {
	p.t.Helper()
	return evaluate[int](p, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// shows waits until the elements have each of the texts.
func (p *page) shows(selector string, texts ...string) {
	p.t.Helper()
	require.NoError(p.t, cluster.Await(p.ctx, func(context.Context) error {
		shown := p.text(selector)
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

// look checks for what a failed calculation leaves in a page, and that the page fits at each width. It saves it if asked to.
func (p *page) look(name string) {
	p.t.Helper()
	require.Empty(p.t, evaluate[string](p, `document.body.outerHTML.match(/.{0,80}(NaN|undefined|Infinity|\[object|Invalid Date)/)?.[0] ?? ''`))
	for _, width := range []int64{phone, 700} { // a table may scroll within its card here
		p.resize(width, height)
		p.save(fmt.Sprint(name, "-", width), width)
		require.Zero(p.t, evaluate[int](p, "(e => e.scrollWidth - e.clientWidth)(document.documentElement)"), "too wide for %d px: %s", width,
			evaluate[string](p, `[...document.querySelectorAll('main *')].filter(e => e.getBoundingClientRect().right > innerWidth).slice(0, 3).map(e => e.outerHTML.slice(0, 200)).join(' | ')`))
		require.Empty(p.t, evaluate[string](p, `[...document.querySelectorAll('th, td, .badge, .what')]
			.filter(e => e.textContent.length > 5 && e.offsetWidth > 0 && e.offsetWidth < 36).map(e => e.textContent).join(' | ')`), "squeezed at %d px", width)
	}
	for _, width := range []int64{narrow, wide} {
		p.resize(width, height)
		p.save(fmt.Sprint(name, "-", width), width)
		require.Empty(p.t, evaluate[string](p, `[...document.querySelectorAll('html, dialog, .card, .scroller, .node')]
			.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent.slice(0, 80)).join(' | ')`), "too wide for %d px", width)
	}
	evaluate[string](p, "document.documentElement.style.colorScheme = 'dark'")
	p.save(name+"-dark", wide)
	evaluate[string](p, "document.documentElement.style.colorScheme = ''")
}

func (p *page) resize(width, height int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, height))
	evaluate[bool](p, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
}

// save takes the whole of a long page, but of a dialog only what fits on the screen.
func (p *page) save(name string, width int64) {
	p.t.Helper()
	if *screenshots == "" {
		return
	}
	if p.count("dialog") == 0 {
		p.resize(width, evaluate[int64](p, "document.documentElement.scrollHeight"))
		defer p.resize(width, height)
	}
	image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
	require.NoError(p.t, err)
	require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644))
}
