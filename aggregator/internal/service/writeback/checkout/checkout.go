// Package checkout reads the files of a user's directory once each, and writes changed ones back whole.
package checkout

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/snug-dev/snug/aggregator/internal/service/writeback/splice"
	"github.com/snug-dev/snug/pkg/unit"
)

const (
	largestFile = 32 * unit.Mi
	// largestYAML leaves out the schemas of CustomResourceDefinitions. Parsing takes up to a hundred times as much memory.
	largestYAML   = 4 * unit.Mi
	deepestFolder = 32
)

// A Checkout is a directory. Its files are named from its top. Those outside, such as ../base, can be read and not written.
// It is safe for concurrent use.
type Checkout struct {
	dir   string
	names Memo[string, string]
	files Memo[string, *file]
	// drafts are those that killed runs have left, and skipped is what is past a limit, by name.
	drafts, skipped sync.Map
}

type file struct {
	raw      []byte
	text     []byte
	encoding encoding.Encoding
	err      error
	parse    func() (*splice.File, error)
}

// Open reads nothing yet.
func Open(dir string) (*Checkout, error) {
	abs, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	if abs, err = filepath.EvalSymlinks(abs); err != nil {
		return nil, err
	}
	c := &Checkout{dir: abs}
	if !c.IsDir(".") {
		return nil, fmt.Errorf("%s is not a directory", dir)
	}
	return c, nil
}

// Abs returns a file's place on the disk.
func (c *Checkout) Abs(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(c.dir, name)
}

// Real returns the one name of a file that links and relative paths can give many.
func (c *Checkout) Real(elements ...string) string {
	abs := c.Abs(filepath.Join(elements...))
	return c.names.Get(abs, func() string {
		if target, err := filepath.EvalSymlinks(abs); err == nil {
			abs = target
		}
		name, _ := filepath.Rel(c.dir, abs) // both are absolute
		return name
	})
}

// Exists follows links.
func (c *Checkout) Exists(name string) bool {
	_, err := os.Stat(c.Abs(name))
	return err == nil
}

// IsDir follows links.
func (c *Checkout) IsDir(name string) bool {
	info, err := os.Stat(c.Abs(name))
	return err == nil && info.IsDir()
}

// List returns the names of all that is below a directory but its folders. It follows no link, and passes over what it may not read.
func (c *Checkout) List(dir string) []string {
	var names []string
	_ = fs.WalkDir(os.DirFS(c.Abs(dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains([]string{".git", ".terraform", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case entry.IsDir() && strings.Count(name, "/") >= deepestFolder:
			c.skip(filepath.Join(dir, name), "it is more than %d folders deep", deepestFolder)
			return fs.SkipDir
		case isDraft(entry.Name()):
			c.drafts.Store(filepath.Join(dir, name), true)
		case !entry.IsDir():
			names = append(names, filepath.Join(dir, name))
		}
		return nil
	})
	return names
}

// Read returns a file's content, as UTF-8 with no byte order mark if it had one.
func (c *Checkout) Read(name string) ([]byte, error) {
	f := c.file(name)
	return f.text, f.err
}

// Glance returns a YAML file's text for a search, and keeps none of it.
func (c *Checkout) Glance(name string) []byte {
	f := c.load(name)
	if errors.Is(f.err, errTooLarge) || f.isTooLarge() {
		c.skip(name, "it has more than %s of YAML", largestYAML)
	}
	return splice.WithoutSchemas(f.text)
}

func (c *Checkout) skip(name, cause string, args ...any) {
	c.skipped.Store(name, Position{File: name}.Problemf("", cause, args...))
}

// Skipped names what was passed over for its size or depth.
func (c *Checkout) Skipped() []*Problem {
	var problems []*Problem
	for _, problem := range c.skipped.Range {
		problems = append(problems, problem.(*Problem))
	}
	slices.SortFunc(problems, func(a, b *Problem) int { return strings.Compare(a.File, b.File) })
	return problems
}

// Parse returns a YAML or JSON file's values with their positions.
func (c *Checkout) Parse(name string) (*splice.File, error) { return c.file(name).parse() }

// Tree is Parse for a caller to whom a bad file is an empty one.
func (c *Checkout) Tree(name string) *splice.Node {
	if parsed, err := c.Parse(name); err == nil {
		return parsed.Node
	}
	return nil
}

// Writable says why a file must stay as it is, or returns nil.
func (c *Checkout) Writable(name string) error {
	if !filepath.IsLocal(name) {
		return Position{File: name}.Problemf("give --to a directory that holds it", "the file is outside the directory")
	}
	tree := c.Tree(name)
	for i := range tree.Len() {
		if sops := tree.Get(i, "sops", "mac"); sops != nil {
			return Position{name, sops.Line}.Refusef(Encrypted, "the file is encrypted, and any edit would break its checksum")
		}
	}
	return nil
}

// UseSOPS is the remedy for an encrypted value.
const UseSOPS = "edit it with sops, or move the resources to a file that is not encrypted"

// IsEncrypted says whether SOPS has hidden a value.
func IsEncrypted(value string) bool { return strings.HasPrefix(value, "ENC[") }

var byteOrderMarks = map[string]encoding.Encoding{
	"\xEF\xBB\xBF": unicode.UTF8BOM,
	"\xFF\xFE":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xFE\xFF":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

func (c *Checkout) file(name string) *file {
	name = c.Real(name)
	return c.files.Get(name, func() *file { return c.load(name) })
}

func (c *Checkout) load(name string) *file {
	f := &file{encoding: encoding.Nop}
	if f.raw, f.err = readRegular(c.Abs(name)); f.err != nil {
		f.err = fmt.Errorf("cannot read %s: %w", name, f.err)
	}
	f.text = f.raw
	for mark, marked := range byteOrderMarks {
		if bytes.HasPrefix(f.raw, []byte(mark)) {
			f.text, f.err = marked.NewDecoder().Bytes(f.raw)
			f.encoding = marked
		}
	}
	f.parse = sync.OnceValues(func() (*splice.File, error) { return f.parsed(name) })
	return f
}

var errTooLarge = fmt.Errorf("it is larger than %s", largestFile)

// IsTooLarge says whether a file has more YAML than snug parses.
func (c *Checkout) IsTooLarge(name string) bool { return c.file(name).isTooLarge() }

func (f *file) isTooLarge() bool {
	if unit.Bytes(len(f.text)) <= largestYAML {
		return false
	}
	text := splice.WithoutSchemas(f.text)
	return unit.Bytes(len(text)-bytes.Count(text, []byte("\n"))) > largestYAML
}

func readRegular(abs string) ([]byte, error) {
	info, err := os.Stat(abs)
	switch {
	case err != nil:
		return nil, errors.Unwrap(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case unit.Bytes(info.Size()) > largestFile:
		return nil, errTooLarge
	}
	return os.ReadFile(abs)
}

var yamlError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(.*)`)

func (f *file) parsed(name string) (*splice.File, error) {
	if f.err != nil {
		return nil, f.err
	}
	if f.isTooLarge() {
		return nil, Position{File: name}.Problemf("split it", "it has more than %s of YAML", largestYAML)
	}
	parsed, err := splice.Parse(name, f.text)
	if err != nil {
		parts := yamlError.FindStringSubmatch(err.Error())
		line, _ := strconv.Atoi(parts[1])
		return nil, Position{name, line}.Problemf("", "not valid YAML: %s", parts[2])
	}
	if f.encoding == encoding.Nop {
		return parsed, nil
	}
	// Decoding mends bad bytes without a word, and writing would then change them.
	if raw, err := f.encoding.NewEncoder().Bytes(f.text); err != nil || !bytes.Equal(raw, f.raw) {
		return nil, Position{File: name}.Problemf("", "not valid YAML: the text is not in the encoding that its first bytes name")
	}
	return parsed, nil
}
