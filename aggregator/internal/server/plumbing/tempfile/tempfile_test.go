package tempfile

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPiecesThatChangeStayApartAndReuseTheirRoom(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const most = 4096
	var f File
	var pieces [20]Piece
	var contents [20][]byte
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	for range 5000 {
		i := random.IntN(len(pieces))
		if contents[i] != nil {
			read, err := f.Read(pieces[i], nil)
			require.NoError(t, err)
			require.Equal(t, contents[i], read)
		}
		contents[i] = make([]byte, 1+random.IntN(most))
		_, _ = source.Read(contents[i])
		f.Free(pieces[i])
		var err error
		pieces[i], err = f.Write(contents[i])
		require.NoError(t, err)
	}
	assert.Less(t, f.end, int64(2*most*len(pieces)))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left, "a crash must leave no file")
}

func TestDamageIsNoticed(t *testing.T) {
	var f File
	p, err := f.Write([]byte("fourteen days"))
	require.NoError(t, err)
	_, err = f.file.WriteAt([]byte("F"), 0)
	require.NoError(t, err)
	_, err = f.Read(p, nil)
	require.ErrorContains(t, err, "checksum is wrong")
	require.NoError(t, f.file.Truncate(4))
	_, err = f.Read(p, nil)
	require.ErrorContains(t, err, "EOF")
}
