// Package logs makes the daemon's logger.
package logs

import (
	"io"
	"os"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// fileBytes is the size at which the log becomes the one older log that is kept.
const fileBytes = 8 << 20

// New logs at a level of the configuration, to each writer.
func New(level string, to ...io.Writer) *zap.Logger {
	least, err := zapcore.ParseLevel(level)
	if err != nil {
		least = zapcore.DebugLevel // trace, which zap does not have
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		TimeKey: "time", LevelKey: "level", MessageKey: "message", ConsoleSeparator: " ",
		EncodeTime: zapcore.ISO8601TimeEncoder, EncodeLevel: zapcore.CapitalLevelEncoder, EncodeDuration: zapcore.StringDurationEncoder,
	})
	var cores []zapcore.Core
	for _, w := range to {
		cores = append(cores, zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), least))
	}
	return zap.New(zapcore.NewTee(cores...), zap.ErrorOutput(zapcore.AddSync(io.Discard)))
}

// File is a log file of bounded size, opened at its first write.
type File struct {
	Path string

	mu   sync.Mutex
	file *os.File
	size int64
}

func (f *File) Write(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file != nil && f.size > fileBytes {
		_ = f.file.Close()
		_ = os.Rename(f.Path, f.Path+".1")
		f.file = nil
	}
	if f.file == nil {
		file, err := os.OpenFile(f.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return 0, err
		}
		f.file = file
		f.size, _ = file.Seek(0, io.SeekEnd)
	}
	f.size += int64(len(p))
	return f.file.Write(p)
}

// Close closes the file. A later write opens it again.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		return nil
	}
	file := f.file
	f.file = nil
	return file.Close()
}
