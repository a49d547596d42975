"""Reading a run on S3 while its search writes it."""

from pyarrow import fs

from cluster.run.record import TrialReader
from cluster.run.trial import Trial
from trainables.storage import open_folder
from trainables.storage import s3 as storage


def test_a_trial_that_grows_while_it_is_read_is_not_taken_for_damaged(s3, monkeypatch):
    run, notes = open_folder(f"{s3}/growing"), []
    folder, trial = run / "trials" / "0000", Trial(number=0, config={})
    folder.write("trial.json", trial.model_dump_json().encode())
    longer = [trial.model_copy(update={"reason": "Its process died."}).model_dump_json()]

    class WrittenMeanwhile(fs.S3FileSystem):
        def open_input_stream(self, *given, **options):
            stream = super().open_input_stream(*given, **options)
            if longer:
                folder.write("trial.json", longer.pop().encode())
            return stream

    monkeypatch.setattr(fs, "S3FileSystem", WrittenMeanwhile)
    monkeypatch.setattr(storage, "_bucket", storage._Bucket)
    assert [each.reason for each in TrialReader(run).read(notes)] == ["Its process died."]
    assert not notes
