import sys

from smart_recorder.cli.main import main

sys.exit(main())
