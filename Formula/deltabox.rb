# Each release carries a copy of this file with its address and checksums filled in.
class Deltabox < Formula
  HOME = "@PROJECT_URL@".freeze

  desc "Copy-on-write sessions for AI coding agents"
  homepage HOME
  version "0.1.0"
  license "Apache-2.0"

  on_macos do
    depends_on macos: :ventura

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

  # The bundle's libraries have no room in their headers for the names that Homebrew would give them.
  preserve_rpath

  def install
    libexec.install Dir["*"]
    bin.install_symlink libexec/"bin/deltabox"
    generate_completions_from_executable(bin/"deltabox", "completion")
  end

  test do
    ENV["DELTABOX_STATE_DIR"] = testpath/"state"
    ENV["DELTABOX_SERVER"] = "0"
    (testpath/"project/note.txt").write "before\n"
    cd "project" do
      system bin/"deltabox", "session", "start", "--name", "test", "--view", "clone"
      ran = `#{bin}/deltabox run -s test --shell 'echo after > note.txt' 2>&1`
      # Where Homebrew has put the test in a sandbox, no other can be entered. That must be said.
      if $CHILD_STATUS.exitstatus == 125
        assert_match "sandboxes do not nest", ran
        pipe_output("#{bin}/deltabox write test note.txt", "after\n", 0)
      end
      assert_equal "before\n", File.read("note.txt")
      assert_match "+after", shell_output("#{bin}/deltabox diff test")
      system bin/"deltabox", "commit", "test"
      assert_equal "after\n", File.read("note.txt")
    end
  end
end
