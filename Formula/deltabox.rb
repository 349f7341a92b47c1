# Each release carries a copy of this file with its address and checksums filled in.
class Deltabox < Formula
  HOME = "@PROJECT_URL@".freeze

  desc "Copy-on-write sessions for AI coding agents"
  homepage HOME
  version "0.1.0"
  license "Apache-2.0"

  on_macos do
    on_arm do
      url "#{HOME}/releases/download/v#{version}/deltabox-macos-arm64.tar.gz"
      sha256 "@SHA256 macos-arm64@"
    end
    on_intel do
      url "#{HOME}/releases/download/v#{version}/deltabox-macos-x86_64.tar.gz"
      sha256 "@SHA256 macos-x86_64@"
    end
  end

  on_linux do
    on_arm do
      url "#{HOME}/releases/download/v#{version}/deltabox-linux-arm64.tar.gz"
      sha256 "@SHA256 linux-arm64@"
    end
    on_intel do
      url "#{HOME}/releases/download/v#{version}/deltabox-linux-x86_64.tar.gz"
      sha256 "@SHA256 linux-x86_64@"
    end
  end

  def install
    libexec.install Dir["*"]
    bin.install_symlink libexec/"bin/deltabox"
    generate_completions_from_executable(bin/"deltabox", "completion")
  end

  # Homebrew runs tests in a sandbox, and on macOS sandboxes do not nest. So this edits a session
  # without running a command in it; `deltabox doctor --self-test` checks confinement.
  test do
    ENV["DELTABOX_STATE_DIR"] = testpath/"state"
    ENV["DELTABOX_SERVER"] = "0"
    (testpath/"project/note.txt").write "before\n"
    cd "project" do
      system bin/"deltabox", "session", "start", "--name", "test", "--view", "clone"
      pipe_output("#{bin}/deltabox write test note.txt", "after\n", 0)
      assert_equal "before\n", File.read("note.txt")
      assert_match "+after", shell_output("#{bin}/deltabox diff test")
      system bin/"deltabox", "commit", "test"
      assert_equal "after\n", File.read("note.txt")
      system bin/"deltabox", "undo"
      assert_equal "before\n", File.read("note.txt")
    end
  end
end
